//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/image/plugin/scaffold"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/image/test/scenario"
)

// TestVendorInABoard brings plugins in through build.plugins, with no --add.
func TestVendorInABoard(t *testing.T) {
	scenario.Soak(t)
	lab, dir := scenario.NewLab(t), t.TempDir()
	module := filepath.Join(dir, "acme")
	scenario.Must(t, scaffold.New(t.Context(), module, "../../.."))
	onWorkstation(t, "make", "-C", module)
	onWorkstation(t, "go", "build", "-ldflags=-s -w", "-o", dir, "../../../sdk/examples/usbreader")
	board := fmt.Sprintf(`[build]
plugins.acme = "%s/dist/usr/libexec/keelson/plugins/acme"
plugins.usbreader = "%s/usbreader"
[plugins.acme]
[plugins.usbreader]
`, module, dir)
	node := scenario.Up(t, lab, "board", "--config", scenario.File(t, "board.toml", board))

	scenario.Step(t, "the service comes with the program", func(t *testing.T) {
		node.Wait(t)
		node.Shell(t, "systemctl is-active acme")
	})
	scenario.Step(t, "the USB example's pod runs, and its Check waits for the device", func(t *testing.T) {
		node.Await(t, "the pod", "kubectl rollout status --namespace=kube-system --timeout=10s daemonset/usbreader")
		node.Await(t, "the reason", "keelson why usbreader | grep 'to be plugged in'")
	})
	scenario.Step(t, "a forwarded port lasts through a power cut", func(t *testing.T) {
		address := forwardPort(t, lab, node.Rig.Name, "6443")
		awaitAPIServer(t, address)
		node.Cut(t)
		node.Up(t)
		awaitAPIServer(t, address)
	})
}

// forwardPort returns the workstation's address for a node's port.
func forwardPort(t *testing.T, lab rig.Lab, name, port string) string {
	cmd := lab.Command(t.Context(), "forward", name, ":"+port)
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	scenario.Must(t, err)
	scenario.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has ended it
	line, err := bufio.NewReader(out).ReadString('\n')
	scenario.Must(t, err)
	return strings.Fields(line)[1]
}

func awaitAPIServer(t *testing.T, address string) {
	scenario.Eventually(t, "the API server on "+address, func(ctx context.Context) error {
		dialer := tls.Dialer{Config: &tls.Config{
			InsecureSkipVerify: true, // the name in its certificate is enough to tell who answered
			VerifyConnection: func(state tls.ConnectionState) error {
				return state.PeerCertificates[0].VerifyHostname("kubernetes.default")
			},
		}}
		conn, err := dialer.DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}
