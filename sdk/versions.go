package sdk

import (
	"context"
	"errors"
)

// KubernetesVersion is ready unless this node is upgrading Kubernetes, or has
// failed to. Until it is, the cluster's add-ons stay as they are. Its provider
// calls [OnTrial] in Apply, so that a commit withdraws its readiness at once.
const KubernetesVersion = "kubernetes-version"

// OutputVersion is an output of any component: what "keelson status" shows as its version.
const OutputVersion = "version"

// OutputSkewed is an output of [KubernetesVersion]. On a worker, "true" has
// the cluster give the node [SkewTaint].
const OutputSkewed = "skewed"

// OutputBehind is an output of [KubernetesVersion]. "true" says that the node is
// ready, but its control plane has yet to reach the image's version, as while it
// waits for a peer. The cluster's add-ons stay as they are until it has.
const OutputBehind = "behind"

// SkewTaint keeps new pods off a node whose kubelet the control plane does not support.
const SkewTaint = "keelson.dev/version-skew"

// OutputUninstalled is "true" for a cluster-scoped component that is ready only because
// a trial or an upgrade keeps it out of the cluster. What needs it does not run meanwhile.
const OutputUninstalled = "host.uninstalled"

// Record and OutputDiffers are the output that [Differs] asks the host for. A plugin calls Differs,
// and only its tests need these, to set the answer.
const (
	Record        = "host.record"
	OutputDiffers = "differs"
)

// Differs reports whether the cluster runs another definition of the calling
// cluster-scoped component than this node has, as in the middle of an upgrade.
//
// The Check then has to say whether what runs works, whatever its version or
// settings. One that never asks is taken to look for its own definition, and
// what it finds is only a warning while the node differs.
func Differs(ctx context.Context, facts Facts) (bool, error) {
	value, err := facts.Output(ctx, Record, OutputDiffers)
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return value == "true", err
}
