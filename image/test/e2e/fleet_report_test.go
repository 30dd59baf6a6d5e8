//go:build e2e

package e2e

import (
	"context"
	"crypto/sha1"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/fleet"
	"keelson.dev/keelson/image/fleet/fleettest"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/image/test/scenario"
)

// monitor is the server of the manual: nginx in front of Prometheus and VictoriaLogs.
type monitor struct {
	proxy, logs     *scenario.Server
	dir, prometheus string
}

func newMonitor(t *testing.T, lab rig.Lab) monitor {
	m := monitor{scenario.NewServer(t, lab), scenario.NewServer(t, lab), t.TempDir(), fleettest.Prometheus(t)}
	m.logs.Start(t, "victoria-logs", "-httpListenAddr="+m.logs.Local)
	inLab, _, _ := strings.Cut(m.proxy.InLab, ":")
	scenario.Must(t, run.Quiet(exec.Command("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes",
		"-subj", "/CN=monitor", "-addext", "subjectAltName=IP:127.0.0.1,IP:"+inLab,
		"-keyout", m.file("monitor.key"), "-out", m.file("monitor.crt"))))
	manual, err := os.ReadFile("../../../docs/monitoring.md")
	scenario.Must(t, err)
	_, server, _ := strings.Cut(string(manual), "```nginx")
	server, _, _ = strings.Cut(server, "```")
	config := "daemon off; master_process off; pid pid; events {}\nhttp { access_log off;\n"
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		config += kind + "_temp_path temp;\n"
	}
	config += strings.NewReplacer("listen 443", "listen "+m.proxy.Local, "/etc/nginx", m.dir,
		"http://127.0.0.1:9090", m.prometheus, "127.0.0.1:9428", m.logs.Local).Replace(server) + "}"
	scenario.Must(t, os.WriteFile(m.file("nginx.conf"), []byte(config), 0o600))
	m.admit(t, "report", "berlin.a")
	m.admit(t, "operators", "operator")
	m.start(t)
	return m
}

func (m monitor) file(name string) string { return filepath.Join(m.dir, name) }

func (m monitor) start(t *testing.T) {
	m.proxy.Start(t, "nginx", "-p", m.dir, "-c", "nginx.conf", "-e", "stderr")
}

// admit leaves a password file with one user, whose password is "for-USER".
func (m monitor) admit(t *testing.T, file, user string) {
	hash := sha1.Sum([]byte("for-" + user))
	line := user + ":{SHA}" + base64.StdEncoding.EncodeToString(hash[:]) + "\n"
	scenario.Must(t, os.WriteFile(m.file(file+".htpasswd"), []byte(line), 0o600))
}

func (m monitor) status(ctx context.Context, lab rig.Lab, user string) (status fleet.Status, _ error) {
	cmd := lab.Tool(ctx, "fleet", "status", "--json")
	cmd.Env = append(cmd.Environ(), "SSL_CERT_FILE="+m.file("monitor.crt"),
		fmt.Sprintf("%s=https://%s:for-%[2]s@%s", fleet.Variable, user, m.proxy.Local))
	output, err := cmd.CombinedOutput()
	if err != nil {
		return status, fmt.Errorf("%w: %s", err, output)
	}
	return status, json.Unmarshal(output, &status)
}

func (m monitor) await(t *testing.T, lab rig.Lab, state fleet.State, problem string) {
	t.Helper()
	scenario.Eventually(t, fmt.Sprintf("the site to be %s with %q", state, problem), func(ctx context.Context) error {
		status, err := m.status(ctx, lab, "operator")
		if err == nil && (len(status.Sites) != 1 || status.Sites[0].State != state ||
			!strings.Contains(status.Sites[0].Devices[0].Problem(), problem)) {
			err = fmt.Errorf("the status is %+v", status)
		}
		return err
	})
}

func awaitAnswer(t *testing.T, url, query, want string) {
	t.Helper()
	scenario.Eventually(t, query+" to find "+want, func(ctx context.Context) error {
		answer, err := exec.CommandContext(ctx, "curl", "-sS", "--data-urlencode", "query="+query, url).CombinedOutput()
		if err == nil && !strings.Contains(string(answer), want) {
			err = fmt.Errorf("the answer is %s", answer)
		}
		return err
	})
}

// TestFleetReports has a node without Kubernetes report through the manual's proxy.
func TestFleetReports(t *testing.T) {
	scenario.Soak(t)
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		lab := scenario.NewLab(t)
		m := newMonitor(t, lab)
		ca, err := os.ReadFile(m.file("monitor.crt"))
		scenario.Must(t, err)
		board := fmt.Sprintf(`cluster.engine = ""
plugins.manifests.enabled = false
[plugins.report]
url = "https://%s/api/v1/write"
log_url = "https://%[1]s/insert/loki/api/v1/push"
ca = %q
every = "5s"
`, m.proxy.InLab, ca) + fixture.DeviceBuild
		node := scenario.Up(t, lab, "n1", "--init", string(init), "--config", scenario.File(t, "board.toml", board))

		scenario.Step(t, "a device needs its password, which reads nothing", func(t *testing.T) {
			node.Await(t, "the warning", `keelson status | grep "401 Unauthorized; give this device a password"`)
			node.Shell(t, `umask 077; mkdir -p /var/lib/keelson/config.d
printf '[plugins.report]\nsite = "berlin"\nusername = "berlin.a"\npassword = "for-berlin.a"\n' \
	>/var/lib/keelson/config.d/50-report.toml; keelson reload`)
			m.await(t, lab, fleet.Ready, "")
			if _, err := m.status(t.Context(), lab, "berlin.a"); !strings.Contains(fmt.Sprint(err), "401") {
				t.Errorf("with the device's password: %v", err)
			}
			node.Shell(t, `keelson report | grep 'sentence="ready"'; test ! -e /var/lib/keelson/report`)
		})
		scenario.Step(t, "the log arrives", func(t *testing.T) {
			awaitAnswer(t, m.logs.Local+"/select/logsql/query", `{site="berlin"} "the device is ready"`, `"device":"berlin.a"`)
		})
		breakIt := "keelson pause containerd; systemctl stop containerd || rc-service --nodeps containerd stop"
		scenario.Step(t, "a change in an outage outlasts a power cut", func(t *testing.T) {
			m.proxy.Stop()
			node.Shell(t, breakIt)
			node.Await(t, "the backlog", "grep 'containerd is paused' /var/lib/keelson/report/backlog.json")
			node.Shell(t, "keelson resume containerd")
			node.Cut(t)
			m.start(t)
			node.Up(t)
			awaitAnswer(t, m.prometheus+"/api/v1/query", "keelson_device_status", "containerd is paused")
			m.await(t, lab, fleet.Ready, "")
		})
		scenario.Step(t, "it says why it is not ready", func(t *testing.T) {
			node.Shell(t, breakIt)
			m.await(t, lab, fleet.Starting, "containerd is paused")
		})
		scenario.Step(t, "deleting its line shuts it out", func(t *testing.T) {
			m.admit(t, "report", "another")
			node.Await(t, "the warning", `keelson status | grep "check that it knows the user"`)
		})
	})
}
