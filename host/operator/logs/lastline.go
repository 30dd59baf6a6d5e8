package logs

import (
	"context"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	// stamp is what klog or logrus begins a line with. It differs from one crash to the next.
	stamp = regexp.MustCompile(`^([IWEF]\d{4} [\d:.]+ +\d+ \S+\] |time="[^"]*" )`)
	// stackFrame is the last line of a Go program's crash.
	stackFrame = regexp.MustCompile(`\.(go|s):\d+( \+0x[0-9a-f]+.*)?$`)
)

// LastLine returns the last log line of a service that has exited, if any. For a Go crash it is the panic.
func LastLine(ctx context.Context, root, service string) string {
	var log []byte
	if underSystemd(root) {
		// With --unit, the last lines would be systemd's own.
		log, _ = exec.CommandContext(ctx, "journalctl",
			"_SYSTEMD_UNIT="+strings.TrimSuffix(service, ".service")+".service",
			"--boot", "--output=cat", "--quiet", "--no-pager", "--lines=200").Output()
	} else {
		log, _ = Tail(filepath.Join(root, "/var/log", filepath.Base(service)+".log"))
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	last := lines[len(lines)-1]
	if stackFrame.MatchString(last) {
		for _, line := range slices.Backward(lines) {
			if strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") {
				return line
			}
		}
	}
	return stamp.ReplaceAllString(last, "")
}
