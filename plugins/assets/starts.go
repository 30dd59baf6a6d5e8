package assets

import (
	"cmp"
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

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
