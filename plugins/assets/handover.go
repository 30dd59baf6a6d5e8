package assets

import (
	"cmp"
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/assetdir"
)

// planHandover is for a node on which the temporary control plane is installed.
func (c *controlPlane) planHandover(
	ctx context.Context, host *sdk.Host, now containers, pods []sdk.Object, install func() error,
) (plan.Step, error) {
	intact, err := c.checkInstalled(ctx, host, pods)
	if err != nil {
		return plan.Step{}, err
	}
	successors := c.checkSuccessors(ctx, host, now)
	switch {
	case successors.Ready:
		return plan.Fix(func() error {
			c.handedOver = true
			return tearDown(host)
		}, "the self-hosted control plane runs, and the temporary one has yet to go"), nil
	case !intact.Ready:
		return plan.Fix(install, "%s", intact.Message), nil
	}
	return plan.Step{Status: successors}, nil
}

// checkSuccessors treats an API that does not answer as a wait and not an error, since it is still starting.
func (c *controlPlane) checkSuccessors(ctx context.Context, host *sdk.Host, now containers) sdk.Status {
	if err := engine.AskAPI(ctx, host, "/readyz"); err != nil {
		// One token, so that a crash loop counts as a stall.
		status := sdk.Waiting("the temporary %s to answer (%v); its log, and etcd's, are below /var/log/pods",
			assetdir.APIServer, err)
		return status.WithProgress("silent").WithRecheck(5 * plan.WhileWaiting)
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
	// One that cannot have its port will never be ready. It is enough that the kubelet starts it.
	if p.hosted.clashesWith(p.temporary) && (now.count(p.hosted) > 0 || c.startedInAttempt(ctx, host, p)) {
		return sdk.Ready()
	}
	status, err := host.Kube.Check(ctx, p.condition())
	switch {
	case err != nil:
		return sdk.Waiting("the status of %s (%v)", p.hosted.owner.Ref(), err).
			WithProgress("unknown").WithRecheck(5 * plan.WhileWaiting)
	case status.Ready && p.mustRunHere() && now.count(p.hosted) == 0:
		return sdk.Waiting("%s to have a pod on this node", p.hosted.owner.Ref())
	}
	status.Drifted = false
	return status
}

// oldLogsFile lists the logs that the self-hosted programs had when the attempt began.
const oldLogsFile = secretsDir + "/.old-logs"

// logsOf lists a self-hosted program's log files, of which each start has its own.
func (n *node) logsOf(host *sdk.Host, p part) []string {
	dir := cmp.Or(sdk.Object(n.config.Kubelet).String("podLogsDir"), "/var/log/pods")
	pods := namespaceOf(p.hosted.owner) + "_" + p.hosted.owner.Ref().Name + "*"
	files, _ := filepath.Glob(host.Path(path.Join(dir, pods, p.hosted.container.String("name"), "*.log")))
	return files
}

func (n *node) listLogs(host *sdk.Host) []byte {
	var files []string
	for _, p := range n.parts {
		files = append(files, n.logsOf(host, p)...)
	}
	return []byte(strings.Join(files, "\n"))
}

// startedInAttempt goes by the logs, since a program that finds its port taken ends too soon
// to be seen running, and each start that is missed doubles the kubelet's back-off.
func (n *node) startedInAttempt(ctx context.Context, host *sdk.Host, p part) bool {
	facts, factsErr := host.Facts.Node(ctx)
	listed, err := os.ReadFile(host.Path(oldLogsFile))
	old := strings.Split(string(listed), "\n")
	// The temporary pod's name may begin like its successor's.
	temporaryPod := "_" + p.temporary.owner.Ref().Name + "-" + facts.Name + "_"
	return err == nil && factsErr == nil && slices.ContainsFunc(n.logsOf(host, p), func(file string) bool {
		return !slices.Contains(old, file) && !strings.Contains(file, temporaryPod)
	})
}
