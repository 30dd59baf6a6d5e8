package assets

import (
	"context"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/assetdir"
)

// planHandover is for a node on which the temporary control plane is installed.
func (c *controlPlane) planHandover(ctx context.Context, host *sdk.Host, now containers, pods []sdk.Object, install func() error) (engine.Step, error) {
	intact, err := c.checkInstalled(ctx, host, pods)
	if err != nil {
		return engine.Step{}, err
	}
	successors := c.checkSuccessors(ctx, host, now)
	switch {
	case successors.Ready:
		return engine.Mend(func() error {
			c.handedOver = true
			return tearDown(host)
		}, "the self-hosted control plane runs, and the temporary one has yet to go"), nil
	case !intact.Ready:
		return engine.Mend(install, "%s", intact.Message), nil
	}
	return engine.Step{Status: successors}, nil
}

// checkSuccessors takes an API that does not answer for a wait, since that is what it is here.
func (c *controlPlane) checkSuccessors(ctx context.Context, host *sdk.Host, now containers) sdk.Status {
	if err := engine.AskAPI(ctx, host, "/readyz"); err != nil {
		// One token, so that a crash loop counts as a stall.
		return sdk.Waiting("the temporary %s to answer (%v); its log, and etcd's, are below /var/log/pods", assetdir.APIServer, err).
			WithProgress("silent").WithRecheck(5 * engine.WhileWaiting)
	}
	var statuses []sdk.Status
	for _, p := range c.parts {
		statuses = append(statuses, c.checkSuccessor(ctx, host, now, p))
	}
	status := sdk.All(statuses...)
	if !status.Ready {
		status.Message += ", to hand over to it"
	}
	return status
}

func (c *controlPlane) checkSuccessor(ctx context.Context, host *sdk.Host, now containers, p part) sdk.Status {
	// One that cannot have its port will never be ready. That the kubelet starts it has to do.
	if p.hosted.clashesWith(p.temporary) && (now.count(p.hosted) > 0 || c.startedInAttempt(ctx, host, p)) {
		return sdk.Ready()
	}
	status, err := host.Kube.Check(ctx, p.condition())
	switch {
	case err != nil:
		return sdk.Waiting("word of %s (%v)", p.hosted.owner.Ref(), err).WithProgress("unknown").WithRecheck(5 * engine.WhileWaiting)
	case status.Ready && p.mustRunHere() && now.count(p.hosted) == 0:
		return sdk.Waiting("%s to have a pod on this node", p.hosted.owner.Ref())
	}
	status.Drifted = false
	return status
}
