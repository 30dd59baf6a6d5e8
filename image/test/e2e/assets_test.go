//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk/private/assetdir"
)

const bootstrapSecrets = "/run/keelson/assets/bootstrap-secrets"

// renderAssets returns a board, and the folder beside it.
func renderAssets(t *testing.T) (board, dir string) {
	t.Helper()
	board = scenario.File(t, "board.toml", "cluster.engine = 'assets'\n")
	render := scenario.NewLab(t).Tool(t.Context(), "assets", "render", "--config", board)
	if out, err := render.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return board, filepath.Join(filepath.Dir(board), "assets")
}

func carryAssets(t *testing.T) []string {
	_, dir := renderAssets(t)
	return []string{"--add", dir + ":" + assetdir.ImageDir}
}

// wantHandedOver expects a self-hosted control plane, and nothing of the temporary one.
func wantHandedOver(t *testing.T, node scenario.Node) {
	t.Helper()
	node.Wait(t)
	const look = `
grep --files-with-matches bootstrap- /etc/kubernetes/manifests/* || true
[ ! -e ` + bootstrapSecrets + ` ] || echo secrets
for program in kube-apiserver kube-controller kube-scheduler; do
	for pid in $(pgrep --exact $program); do
		awk '$5 == "/etc/kubernetes/secrets" {print $4 == "/" ? "hosted" : "temporary"}' /proc/$pid/mountinfo; done
done`
	if got := strings.Join(strings.Fields(node.Shell(t, look)), " "); got != "hosted hosted hosted" {
		t.Errorf("want three programs with their keys from a Secret and nothing else, got %q", got)
	}
}

// TestEngineAssetsInTrouble has assets whose two API servers cannot share their port, as bootkube's cannot.
func TestEngineAssetsInTrouble(t *testing.T) {
	scenario.Soak(t)
	board, dir := renderAssets(t)
	for _, name := range []string{"bootstrap-manifests/bootstrap-kube-apiserver.yaml", "manifests/kube-apiserver.yaml"} {
		file := filepath.Join(dir, name)
		content, err := os.ReadFile(file)
		scenario.Must(t, err)
		scenario.Must(t, os.WriteFile(file,
			[]byte(strings.Replace(string(content), "port-sharing=true", "port-sharing=false", 1)), 0o600))
	}
	const inTheWay = "/etc/kubernetes/manifests/bootstrap-kube-scheduler.yaml"
	theirs := scenario.File(t, "theirs.yaml", "# theirs") + ":" + inTheWay
	node := scenario.Up(t, scenario.NewLab(t), "assets", "--init", string(osimage.Systemd),
		"--config", board, "--add", theirs)

	scenario.Step(t, "an existing static pod stays", func(t *testing.T) {
		node.Await(t, "the refusal", "keelson why control-plane | grep '"+inTheWay+" is not Keelson'")
		if got := node.Shell(t, "test ! -e "+bootstrapSecrets+"; cat "+inTheWay); got != "# theirs" {
			t.Errorf("it now contains %q", got)
		}
	})
	scenario.Step(t, "a failure removes the secrets", func(t *testing.T) {
		node.Shell(t, "keelson pause assets-manifests; mkdir -p /var/lib/keelson/config.d; cd /var/lib/keelson/config.d\n"+
			"echo 'components.control-plane.stall = \"10s\"' >short-stall.toml; keelson reload; rm "+inTheWay)
		modes := node.Await(t, "the secrets",
			"cd "+bootstrapSecrets+"; test -f .attempt; stat --file-system --format=%T .; stat --format=%a . * | uniq")
		if got := strings.Join(strings.Fields(modes), " "); got != "tmpfs 700 600" {
			t.Errorf("the secrets' file system and modes are %s", got)
		}
		node.Await(t, "the attempt to fail and clear up",
			"keelson why control-plane | grep 'was taken away'; test ! -e "+bootstrapSecrets)
	})
	scenario.Step(t, "after a kill it still hands over", func(t *testing.T) {
		node.Shell(t, "rm /var/lib/keelson/config.d/short-stall.toml; keelson reload")
		node.Await(t, "the next attempt", "test -f "+bootstrapSecrets+"/.attempt")
		node.Shell(t, "keelson resume assets-manifests")
		node.Run(t, append([]string{"kill", "-9"}, pluginPIDs(node.Status(t))...)...)
		wantHandedOver(t, node)
	})
	scenario.Step(t, "a lost scheduler comes back", func(t *testing.T) {
		const scheduler = "pgrep --exact --oldest kube-scheduler"
		before := node.Shell(t, scheduler)
		node.Shell(t, "kubectl delete pod --namespace=kube-system --selector=k8s-app=kube-scheduler")
		node.Await(t, "its pod to be scheduled again",
			"kubectl get pods --namespace=kube-system --selector=k8s-app=kube-scheduler | grep ' 1/1 '; [ $("+scheduler+
				") != "+before+" ]")
		wantHandedOver(t, node)
	})
}
