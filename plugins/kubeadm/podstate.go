package kubeadm

import (
	"context"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/manifest"
)

const (
	podStateKey = "control-plane"
	etcdPod     = "etcd"
	apiServer   = "kube-apiserver"
)

// podState says which static pods run. They are kept whole, since a trial and
// a fallback run pods of another version than the image's kubeadm can make.
type podState struct {
	Pods    podSet  `json:"pods"`
	Upgrade attempt `json:"upgrade,omitzero"`
}

// attempt is an upgrade that is under way, has failed, or is to be tried again.
type attempt struct {
	To addon.Version `json:"to"`
	// Inputs are those of [rendered]. A failure counts only while they do.
	Inputs string `json:"inputs"`
	// Snapshot is the latest try's. It is kept until an upgrade is through.
	Snapshot string `json:"snapshot"`
	// Pods run in place of the stored ones, until they work or are given up.
	Pods podSet `json:"pods,omitempty"`
	// Replaces lists the containers that they succeed.
	Replaces []string `json:"replaces,omitempty"`
	Failure  string   `json:"failure,omitempty"`
}

// unfinished is what the next try has to know of this one.
func (a attempt) unfinished() attempt { return attempt{To: a.To, Snapshot: a.Snapshot} }

// podSet contains static pods by name.
type podSet map[string]keptPod

// keptPod is a static pod as the kubeadm of one version made it.
type keptPod struct {
	Version addon.Version `json:"version"`
	Address netip.Addr    `json:"address"`
	Text    string        `json:"text"`
}

// readState takes a missing key for the zero value.
func readPodState(ctx context.Context, host *sdk.Host) (podState, error) {
	return store.LoadState[podState](ctx, host, podStateKey)
}

// pods are those that this image would run.
func (r rendered) pods() podSet {
	pods := podSet{}
	for _, name := range []string{etcdPod, apiServer, controllerManager, scheduler} {
		pods[name] = keptPod{r.Version, r.Address, r.Files[name+".yaml"]}
	}
	return pods
}

// following takes from the image each pod that is of its version already.
func (r podState) following(image podSet) podState {
	r.Pods, r.Upgrade.Pods = image.with(r.Pods.following(image)), r.Upgrade.Pods.following(image)
	return r
}

func (s podSet) following(image podSet) podSet {
	next := maps.Clone(s)
	for name, kept := range s {
		if fresh := image[name]; kept.Version.Compare(fresh.Version) == 0 {
			next[name] = fresh
		}
	}
	return next
}

// adopting takes from the image each pod that the newer version makes just the same.
// That must wait for the upgrade: a snapshot counts as of the newest pod's version.
func (s podSet) adopting(image podSet, to addon.Version) podSet {
	next := maps.Clone(s)
	for name, kept := range s {
		fresh := image[name]
		if fresh.Version == to && kept.Version.Compare(to) < 0 && kept.textAt(fresh.Address) == fresh.Text {
			next[name] = fresh
		}
	}
	return next
}

func (s podSet) with(others podSet) podSet {
	all := podSet{}
	maps.Copy(all, s)
	maps.Copy(all, others)
	return all
}

func (r podState) running() podSet { return r.Pods.with(r.Upgrade.Pods) }

// newest is the version that may have written etcd's data. It is zero for no pods.
func (s podSet) newest() (version addon.Version) {
	for _, pod := range s {
		if pod.Version.Compare(version) > 0 {
			version = pod.Version
		}
	}
	return version
}

func (s podSet) images() []string {
	var images []string
	for name, pod := range s {
		objects, _ := manifest.Parse(name, []byte(pod.Text)) // staticPod reports it
		images = append(images, manifest.Images(objects)...)
	}
	slices.Sort(images)
	return images
}

var addressLike = regexp.MustCompile(`\d+(\.\d+){3}|[0-9a-f]*(:[0-9a-f]*){2,}`)

// textAt follows the node to a new address, which is the one change that a kept pod takes.
func (p keptPod) textAt(address netip.Addr) string {
	return addressLike.ReplaceAllStringFunc(p.Text, func(found string) string {
		if found == p.Address.String() {
			return address.String()
		}
		return found
	})
}

// imagesToKeep names what the stored pods need, whichever image is booted.
func (r podState) imagesToKeep() string {
	return strings.Join(slices.Concat(r.Pods.images(), r.Upgrade.Pods.images()), " ")
}

// runningVersion is the API server's, leaving out an upgrade that may yet be given up.
func (d *driver) runningVersion(ctx context.Context, host *sdk.Host) (string, error) {
	r, err := readPodState(ctx, host)
	if pod, kept := r.Pods[apiServer]; kept && pod.Version != d.release.number {
		return pod.Version.Tag(), err
	}
	return d.release.version, err
}
