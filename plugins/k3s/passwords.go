package k3s

import (
	"context"
	"errors"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
)

func passwordSecret(node string) sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "Secret", Namespace: systemNamespace, Name: node + ".node-password.k3s"}
}

// passwordsComponent has the cluster forget the password of a worker that has
// fallen silent, which would lock out that worker on a new disk. One that comes
// back on its old disk registers its password again.
func passwordsComponent() sdk.Component {
	component := follow("k3s-node-passwords", planPasswords, sdk.KubernetesAPI)
	component.BestEffort = true
	return component
}

func planPasswords(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	members, err := host.Facts.Cluster(ctx)
	for _, m := range members {
		if m.Ready || m.Role != sdk.Worker {
			continue
		}
		node, nodeErr := host.Kube.Get(ctx, sdk.NodeRef(m.Name))
		secret, secretErr := host.Kube.Get(ctx, passwordSecret(m.Name))
		err = errors.Join(err, sdk.IgnoreNotFound(nodeErr), sdk.IgnoreNotFound(secretErr))
		// Both times are the control plane's, in UTC, and sort as texts.
		ready := node.Condition("Ready")
		if secretErr == nil && ready.String("status") == "Unknown" &&
			secret.String("metadata", "creationTimestamp") < ready.String("lastTransitionTime") {
			return plan.Fix(func() error {
				return host.Kube.Delete(ctx, secret.Ref(), sdk.DeleteOptions{UID: secret.String("metadata", "uid")})
			}, "%s would lock out a worker that has a new disk", secret.Ref()), nil
		}
	}
	return plan.Done(), err
}
