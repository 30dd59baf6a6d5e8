package kubeadm

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/plugins/internal/coreaddons"
	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/snapshots"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/podsecurity"
)

type config struct {
	SANs            []string                 `toml:"sans" doc:"Further names and addresses for the API server's certificate."`
	Workloads       bool                     `toml:"workloads" doc:"Whether ordinary pods may run on the control plane. With false, it is tainted."`
	PodSecurity     string                   `toml:"pod_security" enum:"baseline,privileged" doc:"The Pod Security level of a namespace that has no label."`
	KeyAlgorithm    string                   `toml:"key_algorithm" enum:"ECDSA-P256,RSA-2048,RSA-3072,RSA-4096" doc:"The algorithm of new keys. Existing keys are kept. Choose RSA before the first boot if an outside service verifies tokens and knows only RS256."`
	ImageRepository string                   `toml:"image_repository" doc:"The registry and path of the control plane's images. By default, kubeadm's."`
	ExtraArgs       extraArgs                `toml:"extra_args" doc:"Flags for the control plane's programs, without the leading dashes."`
	Patches         []patch                  `toml:"patches" doc:"kubeadm patches, applied in order."`
	Kubelet         map[string]any           `toml:"kubelet" doc:"Fields of the KubeletConfiguration."`
	KubeProxy       map[string]any           `toml:"kube_proxy" doc:"Fields of the KubeProxyConfiguration."`
	CoreDNS         coreaddons.CoreDNSConfig `toml:"coredns" doc:"The cluster's DNS server."`
	Site            bootstrap.Site           `toml:"site" doc:"How the node joins a cluster of several. A drop-in fills this in."`
	Snapshots       snapshots.Config         `toml:"snapshots" doc:"Scheduled snapshots of etcd."`
	UpgradeTimeout  time.Duration            `toml:"upgrade_timeout" doc:"How long each new pod of an upgrade has to get ready, before the old ones are put back."`
}

type extraArgs struct {
	APIServer         map[string]string `toml:"api_server" doc:"Flags for kube-apiserver."`
	ControllerManager map[string]string `toml:"controller_manager" doc:"Flags for kube-controller-manager."`
	Scheduler         map[string]string `toml:"scheduler" doc:"Flags for kube-scheduler."`
	Etcd              map[string]string `toml:"etcd" doc:"Flags for etcd."`
	Kubelet           map[string]string `toml:"kubelet" doc:"Flags for the kubelet."`
}

type patch struct {
	Target string `toml:"target" enum:"etcd,kube-apiserver,kube-controller-manager,kube-scheduler,kubeletconfiguration" doc:"What to patch."`
	Type   string `toml:"type" enum:"strategic,merge,json" doc:"The patch's format; strategic by default."`
	Patch  string `toml:"patch" doc:"The patch, as YAML or JSON."`
}

func defaults() config {
	// An RSA key takes seconds on a small board, and a first boot needs twenty.
	return config{
		Workloads: true, UpgradeTimeout: 5 * time.Minute, KeyAlgorithm: "ECDSA-P256", Site: bootstrap.DefaultSite(),
		Snapshots: snapshots.DefaultConfig(), PodSecurity: podsecurity.Baseline,
	}
}

var (
	flagName = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)
	// plainValue comes through the kubelet's environment file unchanged under both init systems.
	plainValue = regexp.MustCompile(`^[\w.,:=/@%+-]*$`)
)

// Validate reports every mistake that shows without running kubeadm.
func (c config) Validate() error {
	var problems sdk.Problems
	engine.CheckSANs(&problems, c.SANs)
	if c.UpgradeTimeout <= 0 {
		problems.Add("upgrade_timeout", `must be a time such as "5m"`)
	}
	c.ExtraArgs.validate(&problems)
	c.Snapshots.Check(&problems)
	for i, patch := range c.Patches {
		if patch.Target == "" {
			problems.Add(fmt.Sprint("patches.", i), "needs a target, such as kube-apiserver")
		}
		if data, err := yaml.YAMLToJSON([]byte(patch.Patch)); err != nil {
			problems.Add(fmt.Sprint("patches.", i, ".patch"), "is not YAML: %v", err)
		} else if isList := data[0] == '['; isList != (patch.Type == "json") || (!isList && data[0] != '{') {
			problems.Add(fmt.Sprint("patches.", i, ".patch"), `must be a mapping or, with type = "json", a list of operations`)
		}
	}
	engine.RefuseKeys(&problems, "kubelet", c.Kubelet, engine.ReservedKubeletFields())
	engine.RefuseKeys(&problems, "kube_proxy", c.KubeProxy, coreaddons.ReservedKubeProxyFields())
	return problems.Err()
}

func (a extraArgs) validate(problems *sdk.Problems) {
	for _, program := range []struct {
		key      string
		flags    map[string]string
		reserved map[string]string
	}{
		{"api_server", a.APIServer, map[string]string{
			"secure-port": "remove it", "advertise-address": "set node.interface",
			"service-cluster-ip-range": "set cluster.service_subnet",
		}},
		{"controller_manager", a.ControllerManager, map[string]string{"cluster-cidr": "set cluster.pod_subnet"}},
		{"scheduler", a.Scheduler, nil},
		{"etcd", a.Etcd, map[string]string{"name": "set node.name", "data-dir": "mount the disk at " + etcdDir}},
		{"kubelet", a.Kubelet, map[string]string{
			"hostname-override": "set node.name", "node-ip": "set node.interface", "root-dir": "mount the disk at " + kubeletDir,
		}},
	} {
		table := "extra_args." + program.key
		engine.RefuseKeys(problems, table, program.flags, program.reserved)
		for _, name := range slices.Sorted(maps.Keys(program.flags)) {
			at := append(strings.Split(table, "."), name)
			if !flagName.MatchString(name) {
				*problems = append(*problems, sdk.Problem{Path: at, Message: "must be a flag's name without the leading dashes"})
			} else if program.key == "kubelet" && !plainValue.MatchString(program.flags[name]) {
				*problems = append(*problems, sdk.Problem{
					Path: at, Message: "may contain only letters, digits and .,:=/@%+-_: use the kubelet table for other values",
				})
			}
		}
	}
}
