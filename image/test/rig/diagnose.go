package rig

import (
	"context"
	"fmt"
	"os"
	"time"

	"keelson.dev/keelson/image/internal/run"
)

const diagnosis = `
show() { echo "--- $*"; timeout 10 "$@" 2>&1; }
show keelson status
[ ! -e /usr/libexec/keelson/plugins/upgrade ] ||
	{ show keelson upgrade; show cat /proc/cmdline; show grep -v ^# /boot/efi/grub/grubenv; }
if kubectl config current-context >/dev/null 2>&1; then
	show kubectl get nodes,pods --all-namespaces --output=wide
	show sh -c 'kubectl get events --all-namespaces --field-selector type=Warning | tail -n 20'
fi
for service in keelson:120 keelson-fence:20 containerd:20 kubelet:40 k3s:60; do
	if command -v journalctl >/dev/null; then
		show journalctl --boot --no-pager --unit "${service%:*}" --lines "${service#*:}"
	else
		show tail -n "${service#*:}" /var/log/"${service%:*}"*.log
	fi
done
show sh -c 'tail -n 8 /var/log/pods/*/*/*.log /var/log/plain.log'`

// Diagnose returns the node's status and the end of its logs.
func (n Node) Diagnose(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	summary, err := n.Summary(ctx)
	if err != nil {
		return err.Error()
	}
	console, _ := os.ReadFile(summary.Console)
	inside, _ := n.Command(ctx, "sh", "-c", diagnosis).CombinedOutput()
	return fmt.Sprintf("=== %s\n--- console\n%s\n%s", n.Name, run.Tail(string(console)), inside)
}
