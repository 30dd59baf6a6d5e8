package kubeadm

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
)

// logTail holds all that a start which fails prints, with a panic's stacks.
const logTail = 256 << 10

// logsOf lists a static pod's log files, of which each start has its own.
func (e *engine) logsOf(host *sdk.Host, pod string) []string {
	dir := cmp.Or(sdk.Object(e.config.Kubelet).String("podLogsDir"), "/var/log/pods")
	files, _ := filepath.Glob(host.Path(path.Join(dir, systemNamespace+"_"+pod+"-*", pod, "*.log")))
	return files
}

// lastLines returns what the program printed, without the runtime's prefix.
func lastLines(file string) []string {
	log, err := os.Open(file)
	if err != nil {
		return nil
	}
	defer func() { _ = log.Close() }()
	_, _ = log.Seek(-logTail, io.SeekEnd) // a shorter file is read from its start
	tail, _ := io.ReadAll(io.LimitReader(log, logTail))
	var lines []string
	for line := range strings.Lines(string(tail)) {
		if fields := strings.SplitN(strings.TrimSpace(line), " ", 4); len(fields) == 4 {
			lines = append(lines, fields[3])
		}
	}
	return lines
}

// lastWords quotes the end of a pod's latest log, which the kubelet deletes with the pod.
func (e *engine) lastWords(host *sdk.Host, pod string) (words string) {
	var latest time.Time
	for _, file := range e.logsOf(host, pod) {
		info, err := os.Stat(file)
		if lines := lastLines(file); err == nil && len(lines) > 0 && info.ModTime().After(latest) {
			latest, words = info.ModTime(), fmt.Sprintf(", whose log ends with %.200q", lines[len(lines)-1])
		}
	}
	return words
}
