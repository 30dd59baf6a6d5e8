package k3s

import (
	"encoding/hex"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"keelson.dev/keelson/plugins/internal/coreaddons"
	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/snapshots"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/k3srelease"
	"keelson.dev/keelson/sdk/private/podsecurity"
)

type config struct {
	SANs        []string                 `toml:"sans" doc:"Further names and addresses for the API server's certificate."`
	Workloads   bool                     `toml:"workloads" doc:"Whether ordinary pods may run on the control plane. With false, it is tainted."`
	PodSecurity string                   `toml:"pod_security" enum:"baseline,privileged" doc:"The Pod Security level of a namespace that has no label."`
	Datastore   string                   `toml:"datastore" enum:"auto,etcd" doc:"Where k3s stores its data. auto is SQLite until cluster.endpoint is set, and etcd from then on."`
	Addons      []string                 `toml:"addons" enum:"traefik,gateway-api-crd,servicelb,local-storage,metrics-server,helm-controller,network-policy" doc:"The add-ons bundled with k3s to run. All others are off. All servers must list the same ones."`
	Config      map[string]any           `toml:"config" doc:"Further keys of k3s's config file."`
	Kubelet     map[string]any           `toml:"kubelet" doc:"Fields of the KubeletConfiguration."`
	CoreDNS     coreaddons.CoreDNSConfig `toml:"coredns" doc:"The cluster's DNS server."`
	Download    downloadConfig           `toml:"download" doc:"A k3s release that the device downloads and runs instead of the image's."`
	Site        bootstrap.Site           `toml:"site" doc:"How the node joins a cluster of several. A drop-in fills this in."`
	Snapshots   snapshots.Config         `toml:"snapshots" doc:"Scheduled snapshots of the datastore."`
}

type downloadConfig struct {
	Version string `toml:"version" doc:"The release's name, such as v1.34.3+k3s1."`
	URL     string `toml:"url" doc:"The URL of a server that has a folder for each release."`
	SHA256  string `toml:"sha256" doc:"The binary's SHA-256. By default it is read from the release's checksum file. A plain http URL needs it."`
}

func defaults() config {
	return config{
		Workloads: true, Datastore: "auto", Download: downloadConfig{URL: k3srelease.Official},
		Site: bootstrap.DefaultSite(), Snapshots: snapshots.DefaultConfig(), PodSecurity: podsecurity.Baseline,
	}
}

// Validate reports every mistake that shows without running k3s.
func (c config) Validate() error {
	var problems sdk.Problems
	engine.CheckSANs(&problems, c.SANs)
	c.Snapshots.Check(&problems)
	c.Download.check(&problems)
	engine.RefuseKeys(&problems, "kubelet", c.Kubelet, engine.ReservedKubeletFields())
	for _, key := range slices.Sorted(maps.Keys(c.Config)) {
		if err := checkSetting(key, c.Config[key]); err != nil {
			problems = append(problems, sdk.Problem{Path: []string{"config", key}, Message: fmt.Sprint(err)})
		}
	}
	return problems.Err()
}

func (c downloadConfig) check(problems *sdk.Problems) {
	if c.Version != "" && !k3srelease.VersionForm.MatchString(c.Version) {
		problems.Add("download.version", `must name a release, such as "v1.34.3+k3s1"`)
	}
	if sum, err := hex.DecodeString(c.SHA256); c.SHA256 != "" && (err != nil || len(sum) != 32 || c.Version == "") {
		problems.Add("download.sha256", "must be 64 hex digits, beside a version")
	}
	switch at, err := url.Parse(c.URL); {
	case err != nil || at.Host == "" || (at.Scheme != "https" && at.Scheme != "http") || at.User != nil:
		problems.Add("download.url", "must be an http or https URL with no password")
	case at.Scheme == "http" && c.SHA256 == "":
		problems.Add("download.url", "is plain http, where a list of checksums proves nothing: set download.sha256")
	}
}
