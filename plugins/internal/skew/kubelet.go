package skew

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/durable"
)

const (
	kubeletService = "kubelet"
	// kubeletLimit allows for an endpoint that moves while another control plane upgrades.
	kubeletLimit = 5 * time.Minute
)

// CarriedVersions lists those in a [controlplane.StepsDir], oldest first. Most images have none.
func CarriedVersions(dir string) []addon.Version {
	entries, _ := os.ReadDir(dir)
	var versions []addon.Version
	for _, entry := range entries {
		if version, err := addon.ParseVersion(entry.Name()); err == nil {
			versions = append(versions, version)
		}
	}
	slices.SortFunc(versions, addon.Version.Compare)
	return versions
}

// PinKubelet keeps a new image on the minor version of the kubelet that has
// run so far, which is zero if it is not known. Call it before the kubelet starts.
func PinKubelet(host *sdk.Host, ran addon.Version) error {
	carried := CarriedVersions(host.Path(controlplane.StepsDir))
	if len(carried) == 0 {
		return durable.Remove(host.Path(controlplane.ReachedKubeletFile))
	}
	reached := reachedKubelet(host)
	pinned := Nearest(carried, cmp.Or(reached, ran))
	if pinned.Minor == reached.Minor {
		return nil
	}
	return chooseKubelet(host, controlplane.ReachedKubeletFile, pinned)
}

func reachedKubelet(host *sdk.Host) addon.Version {
	text, _ := os.ReadFile(host.Path(controlplane.ReachedKubeletFile)) // without it, the newest runs
	version, _ := addon.ParseVersion(strings.TrimSpace(string(text)) + ".0")
	return version
}

func chooseKubelet(host *sdk.Host, file string, version addon.Version) error {
	return host.WriteFile(file, []byte(fmt.Sprintf("%d.%d\n", version.Major, version.Minor)), 0o644)
}

// KubeletUpgrade takes the kubelet up through those that the image carries,
// behind the cluster's API servers. Calls must not overlap.
type KubeletUpgrade struct {
	// failure lasts until the config changes or the node reboots.
	failure error
}

// pinnedKubelet returns the version that runs in place of the image's newest, if one does.
func pinnedKubelet(host *sdk.Host) (version addon.Version, pinned bool) {
	carried, reached := CarriedVersions(host.Path(controlplane.StepsDir)), reachedKubelet(host)
	at := slices.IndexFunc(carried, func(v addon.Version) bool { return v.Minor == reached.Minor })
	if at < 0 || at == len(carried)-1 {
		return addon.Version{}, false
	}
	return carried[at], true
}

// Plan is ready when no newer kubelet may run yet, given the API server that this node talks to.
func (k *KubeletUpgrade) Plan(ctx context.Context, host *sdk.Host, api addon.Version) (plan.Step, error) {
	running, pinned := pinnedKubelet(host)
	if !pinned {
		return plan.Done(), nil
	}
	next := Nearest(CarriedVersions(host.Path(controlplane.StepsDir)),
		addon.Version{Major: running.Major, Minor: running.Minor + 1})
	stay := func(reason string) (plan.Step, error) {
		return plan.Report(sdk.Ready().WithWarning("the kubelet stays at %s %s", running, reason)), nil
	}
	switch onTrial, err := sdk.OnTrial(ctx, host.Facts); {
	case err != nil:
		return plan.Step{}, err
	case onTrial:
		return stay("until this slot is committed")
	case api.Minor < next.Minor:
		return stay("while the API server runs " + api.String())
	case k.failure != nil:
		return plan.Refuse("%v", k.failure), nil
	}
	others, cause := OtherControlPlanes(ctx, host)
	if cause != nil {
		return plan.Await("the API server to answer, before the kubelet goes to %s", next), nil
	}
	for _, other := range others {
		if other.SureMinor() < next.Minor {
			return stay("while " + other.String())
		}
	}
	return plan.Fix(func() error { return k.try(ctx, host, running, next) }, "the kubelet is due to go to %s", next), nil
}

// try waits for the outcome, since no further Apply would start while the kubelet is down.
func (k *KubeletUpgrade) try(ctx context.Context, host *sdk.Host, running, next addon.Version) error {
	if err := chooseKubelet(host, controlplane.TriedKubeletFile, next); err != nil {
		return err
	}
	err := host.Services.Restart(ctx, kubeletService)
	if err == nil {
		err = awaitKubelet(ctx, host, next)
	}
	if err == nil {
		err = chooseKubelet(host, controlplane.ReachedKubeletFile, next)
	}
	removing := durable.Remove(host.Path(controlplane.TriedKubeletFile))
	if err == nil || ctx.Err() != nil {
		return errors.Join(err, removing)
	}
	if errors.Is(err, errKubeletSilent) {
		k.failure = fmt.Errorf("kubelet %s %w in %s, and %s runs again; "+
			"the service's log says why: fix the cause, and reboot",
			next, err, kubeletLimit, running)
		err = sdk.Permanent(k.failure)
	}
	return errors.Join(err, removing, host.Services.Restart(ctx, kubeletService))
}

var errKubeletSilent = errors.New("did not report its Node ready")

func awaitKubelet(ctx context.Context, host *sdk.Host, want addon.Version) error {
	// The wait matters more.
	_ = host.Progress.Report(ctx, fmt.Sprintf("kubelet %s to report its Node ready", want), want.String())
	for limit := time.After(kubeletLimit); ; {
		node, err := host.OwnNode(ctx)
		if KubeletOf(node).Minor == want.Minor && node.Condition("Ready").String("status") == "True" {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-limit:
			return cmp.Or(err, errKubeletSilent)
		case <-time.After(plan.AskPeersEvery):
		}
	}
}

// KubeletOf returns the version that a Node reports, or zero.
func KubeletOf(node sdk.Object) addon.Version {
	version, _ := addon.ParseVersion(node.String("status", "nodeInfo", "kubeletVersion"))
	return version
}
