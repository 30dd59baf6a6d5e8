package kubeadm

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
)

// logTail is enough for all that a start which fails prints, with a panic's stacks.
const logTail = 256 << 10

// logsOf lists a static pod's log files, of which each start has its own.
func (d *driver) logsOf(host *sdk.Host, pod string) []string {
	return podLogs(host, d.config.Kubelet, pod)
}

func podLogsDir(kubelet sdk.Object) string {
	return cmp.Or(kubelet.String("podLogsDir"), "/var/log/pods")
}

func podLogs(host *sdk.Host, kubelet sdk.Object, pod string) []string {
	files, _ := filepath.Glob(host.Path(path.Join(podLogsDir(kubelet), systemNamespace+"_"+pod+"-*", pod, "*.log")))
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

// lastLogLine quotes the end of a pod's latest log, which the kubelet deletes with the pod.
func (d *driver) lastLogLine(host *sdk.Host, pod string) string {
	file, _ := latestLog(d.logsOf(host, pod))
	if lines := lastLines(file); len(lines) > 0 {
		return fmt.Sprintf(", whose log ends with %.200q", lines[len(lines)-1])
	}
	return ""
}

// latestLog passes over the empty one of a container that is just starting.
func latestLog(files []string) (latest string, written time.Time) {
	for _, file := range files {
		if info, err := os.Stat(file); err == nil && info.Size() > 0 && info.ModTime().After(written) {
			latest, written = file, info.ModTime()
		}
	}
	return latest, written
}

var (
	// refusalLine is how Kubernetes's programs and etcd end on a flag, or on a file that one names.
	refusalLine = regexp.MustCompile(`^Error: (unknown flag|invalid argument).*|^flag provided but not defined.*` +
		`|^invalid value .* for flag.*|"failed to verify flags".*|"command failed" err=.*`)
	// passingCause is one that the same settings may get past the next time.
	passingCause = regexp.MustCompile(`deadline|timed out|i/o timeout|connection|canceled|in use|no space|leader`)
)

// refusalIn quotes what one start's log says against its settings, if anything.
func refusalIn(lines []string) string {
	for _, line := range lines {
		if found := refusalLine.FindString(line); found != "" && !passingCause.MatchString(found) {
			return found
		}
	}
	return ""
}
