package initsys

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// spawn starts a service's daemon as supervise-daemon 0.62 does, with its output
// appended to the log. The daemon is a stand-in that prints its environment and exits.
const spawn = `
output_log=$1/log log_limit_kib=4
. "$1/script"
unset RC_SVCNAME
eval "$command" $command_args >>"$output_log"`

// scriptOf returns a folder with a copy of the service's script that runs from there.
func scriptOf(t *testing.T, service string) string {
	t.Helper()
	dir := t.TempDir()
	ok(t, os.CopyFS(dir, os.DirFS("../../../rootfs/usr/libexec/keelson")))
	script, err := os.ReadFile("../../../rootfs/etc/init.d/" + service)
	ok(t, err)
	shared, err := os.ReadFile(dir + "/openrc.sh")
	ok(t, err)
	moved := strings.NewReplacer("/usr/libexec/keelson", dir, "/usr/bin/"+service, dir+"/daemon",
		"/var/lib/keelson/k3s/bin/k3s", dir+"/daemon", "/run/keelson", dir)
	ok(t, os.WriteFile(dir+"/openrc.sh", []byte(moved.Replace(string(shared))), 0o600))
	ok(t, os.WriteFile(dir+"/script", []byte(moved.Replace(string(script))), 0o600))
	ok(t, os.WriteFile(dir+"/daemon", []byte("cat /proc/$$/environ\n"), 0o700))
	return dir
}

func spawnOnce(t *testing.T, dir, service string) (log string) {
	t.Helper()
	cmd := exec.Command("sh", "-c", spawn, "sh", dir)
	cmd.Env = []string{"PATH=" + commandPath, "RC_SVCNAME=" + service}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	content, err := os.ReadFile(filepath.Join(dir, "log"))
	ok(t, err)
	return string(content)
}

func TestADaemonIsKnownWithoutOpenRCsVariable(t *testing.T) {
	environ := spawnOnce(t, scriptOf(t, "kubelet"), "kubelet")
	if !belongsTo("kubelet", environ, "0::/\n") || belongsTo("k3s", environ, "0::/\n") {
		t.Errorf("the kubelet has the environment %q", environ)
	}
	for cgroups, want := range map[string]bool{
		"0::/openrc.iscsid\n":                         true,
		"2:cpu:/\n1:name=openrc:/iscsid\n0::/other\n": true,
		"0::/openrc.iscsid2\n":                        false,
		"0::/kubepods/pod1/openrc.iscsid\n":           false,
	} {
		if belongsTo("iscsid", "", cgroups) != want {
			t.Errorf("%q: want %t", cgroups, want)
		}
	}
}

// The supervisor's timer never fires for a daemon that keeps crashing.
func TestTheLogOfADaemonThatKeepsCrashingIsRotated(t *testing.T) {
	for _, service := range []string{"kubelet", "containerd", "k3s", "keelson"} {
		dir := scriptOf(t, service)
		ok(t, os.WriteFile(dir+"/log", []byte(strings.Repeat("crashed\n", 1024)), 0o600))
		log := spawnOnce(t, dir, service)
		older, _ := os.ReadFile(dir + "/log.1")
		if strings.Contains(log, "crashed") || !strings.Contains(log, "PATH=") || len(older) != 4096 {
			t.Errorf("%s: the log has %d bytes, and the older one %d", service, len(log), len(older))
		}
	}
}
