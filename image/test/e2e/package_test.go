//go:build e2e

package e2e

import (
	"encoding/base64"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/image/test/scenario"
)

// TestImagePackage follows an integrator who has a Debian root, the deb and a vendor's chart.
func TestImagePackage(t *testing.T) {
	scenario.Soak(t)
	lab := scenario.NewLab(t)
	root := packagedRoot(t, lab)
	inCheckout(t, "bin/keelson-image", "chart", "shop", "image/test/e2e/testdata/chart",
		"--out", root+"/usr/share/keelson/manifests",
		"--values", scenario.File(t, "values.yaml", "password: ${keelson.secret.login}\nsign: ${keelson.value.sign}\n"),
		"--component", scenario.File(t, "component.toml", "[secrets.login]\n[values.sign]\n"))
	inCheckout(t, "bin/keelson-image", "check", root, "--persistent=/var", "--persistent=/etc/kubernetes",
		"--persistent=/etc/cni", "--persistent=/opt/cni")
	node := scenario.Up(t, lab, "n1", "--root", root)

	t.Run("the doctor is content, unless a config asks for more", func(t *testing.T) {
		// The lab's kernel is this machine's, which need not be able to enforce NetworkPolicy.
		wantOutput(t, node, `keelson doctor --json |
			jq '[.findings[] | select(.severity == "problem" and .components != ["network-policy"])] | length'`, "0")
		got := node.Shell(t, `echo 'plugins.node.modules = ["no_such_module"]' >/run/more.toml; `+
			`keelson doctor --config /run/more.toml || echo "exit $?"`)
		if !strings.Contains(got, "the kernel module no_such_module is missing") || !strings.HasSuffix(got, "exit 3") {
			t.Errorf("got:\n%s", got)
		}
	})

	// present awaits a Job, and then checks that nothing later has come.
	present := func(t *testing.T, job, want string) {
		t.Helper()
		node.Await(t, "the Job "+job, "kubectl get -n shop job/"+job)
		got := node.Shell(t, "kubectl get -n shop jobs,secrets,orders -o jsonpath='{.items[*].metadata.name}'")
		if got != want {
			t.Fatalf("while %s has not run there are %q, want %q", job, got, want)
		}
		node.Shell(t, "kubectl label nodes --all "+job+"=go")
	}
	const sign = "open: yes # ${keelson.secret.login}"
	scenario.Step(t, "hooks run in order, and a site's value is waited for", func(t *testing.T) {
		present(t, "schema", "schema")
		present(t, "fixtures", "fixtures schema")
		node.Await(t, "status to name the value", "keelson why shop | grep plugins.manifests.values.shop.sign")
		node.Run(t, "sh", "-ec",
			`mkdir -p /var/lib/keelson/config.d; printf '%s\n' "$1" >/var/lib/keelson/config.d/site.toml; keelson reload`,
			"sh", "plugins.manifests.values.shop.sign = '"+sign+"'")
		present(t, "announce", "announce fixtures schema login first")
		node.Wait(t)
		if got := node.Shell(t, "kubectl get -n shop configmap/sign -o jsonpath='{.data.text}'"); got != sign {
			t.Errorf("the sign says %q", got)
		}
	})
	scenario.Step(t, "the secret is made once and shown nowhere", func(t *testing.T) {
		const read = "kubectl get -n shop secret/login -o jsonpath='{.data.password}'"
		encoded := node.Shell(t, read)
		password, _ := base64.StdEncoding.DecodeString(encoded)
		shown := node.Shell(t, `keelson pause shop; kubectl patch -n shop secret/login -p '{"data": {"password": "eA=="}}'
			keelson diff shop; keelson resume shop; systemctl restart keelson`)
		if again := node.Await(t, "the Secret to be repaired", read+" | grep -vx eA=="); len(password) != 32 ||
			again != encoded {
			t.Errorf("the password was %q, and is now %q in base64", password, again)
		}
		node.Wait(t)
		shown += node.Shell(t, "keelson status --json; keelson graph; journalctl -u keelson")
		if strings.Contains(shown, string(password)) || strings.Contains(shown, encoded) {
			t.Errorf("the password is shown:\n%s", shown)
		}
	})
}

// installScript gets the root, the deb, the programs and the images.
const installScript = `
cp "$2" "$1/tmp/keelson.deb"
chroot "$1" dpkg --install /tmp/keelson.deb
cp --dereference "$3"/* "$1/usr/bin/"
cp --dereference --recursive "$4"/* "$1/usr/share/keelson/images/"
mkdir -p "$1/etc/kubernetes" "$1/etc/cni" "$1/opt/cni" "$1/etc/ssl/certs"
# A runc that comes with its own libseccomp needs a newer one than Debian's.
seccomp=$(dirname "$(readlink -f "$3/runc")")/../lib/libseccomp.so.2
[ ! -e "$seccomp" ] || cp "$seccomp" "$1"/usr/lib/*/libseccomp.so.2
`

func packagedRoot(t *testing.T, lab rig.Lab) string {
	t.Helper()
	images, err := run.Output(lab.Command(t.Context(), "images"))
	scenario.Must(t, err)
	programs := inCheckout(t, "bin/keelson-image", "programs", "containerd", "containerd-shim-runc-v2", "runc",
		"kubeadm", "kubelet", "kubectl")

	root, deb := scenario.PlainDebian(t, osimage.Systemd),
		filepath.Join(t.TempDir(), "dist", "keelson-devel-linux-"+runtime.GOARCH+".deb")
	inCheckout(t, "go", "run", "./image/dist", "-bin=bin", "-arch="+runtime.GOARCH, "-format=deb",
		"-out="+filepath.Dir(deb))
	inCheckout(t, "sh", "-ec", installScript, "sh", root, deb, programs, strings.TrimSpace(images))
	return root
}

func inCheckout(t *testing.T, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = "../../.."
	out, err := run.Output(cmd)
	scenario.Must(t, err)
	return strings.TrimSpace(out)
}
