package build

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk/private/controlplane"
)

// upgradingBuilder has a folder of programs that only say their version, and their images.
func upgradingBuilder(t *testing.T, text string) *Builder {
	t.Helper()
	dir, files := t.TempDir(), tree.Tree{}
	for i, version := range []string{"1.34.3", "1.35.4", "1.36.3", "1.37.2"} {
		files["/programs/"+version+"/kubelet"] = tree.Node{Mode: 0o755, Text: "#!/bin/sh\necho " + version + ` "$@"`}
		files["/programs/"+version+"/kubeadm"] = tree.Node{Mode: 0o755, Text: fmt.Sprintf(`#!/bin/sh
[ "$1" = version ] && echo v%[1]s && exit
for name in apiserver controller-manager scheduler proxy; do echo registry.k8s.io/kube-$name:v%[1]s; done
echo registry.k8s.io/etcd:3.6.%d-0`, version, i)}
	}
	files.Text("/board.toml", "build.kubernetes = '1.37.2'\nbuild.programs.dir = 'programs'\n"+text)
	must(t, files.WriteDir(dir+"/board"))
	c, err := cache.New(t.TempDir(), io.Discard)
	must(t, err)
	settings, err := board.Load(dir+"/board/board.toml", board.Overrides{})
	must(t, err)
	b, err := New(c.Offline(), settings)
	must(t, err)
	b.Config, err = config.Load(config.Sources{File: dir + "/board/board.toml"})
	must(t, err)
	b.Parts.Programs.Program(kubeletPath, dir+"/board/programs/1.37.2/kubelet")
	return b
}

func TestAnImageCarriesWhatItsOlderVersionsNeed(t *testing.T) {
	const asks = "plugins.upgrade.oldest_kubernetes = '1.34'"
	controlPlane, worker := Needs{Images: []string{"example.org/k8s/kube-apiserver:v1.37.2"}}, Needs{}
	for name, c := range map[string]struct {
		board            string
		needs            Needs
		programs, images string
	}{
		"a board that does not ask": {"[plugins.upgrade]", controlPlane, "", "kube-apiserver:v1.37.2"},
		"a worker":                  {asks, worker, "1.34.3/kubelet 1.35.4/kubelet 1.36.3/kubelet 1.37.2/kubelet", ""},
		"a control plane": {
			asks, controlPlane, "1.34.3/kubelet 1.35.4/kubeadm 1.35.4/kubelet 1.36.3/kubeadm 1.36.3/kubelet 1.37.2/kubelet",
			"etcd:3.6.1-0 etcd:3.6.2-0 kube-apiserver:v1.35.4 kube-apiserver:v1.36.3 kube-apiserver:v1.37.2 " +
				"kube-controller-manager:v1.35.4 kube-controller-manager:v1.36.3 kube-scheduler:v1.35.4 kube-scheduler:v1.36.3",
		},
	} {
		b := upgradingBuilder(t, c.board)
		b.Needs = c.needs
		must(t, b.planUpgradePath())
		must(t, b.addOlderVersions(t.Context()))
		carried := strings.Join(b.Parts.Programs.Below(controlplane.StepsDir).Paths(), " ")
		if got := strings.ReplaceAll(carried, controlplane.StepsDir+"/", ""); got != c.programs {
			t.Errorf("%s has the programs %s", name, got)
		}
		if got := strings.ReplaceAll(strings.Join(b.Needs.Images, " "), "example.org/k8s/", ""); got != c.images {
			t.Errorf("%s has the images %s", name, got)
		}
	}
}

func TestEachOlderVersionChecksTheSettingsThatItGets(t *testing.T) {
	b := upgradingBuilder(t, `plugins.upgrade.oldest_kubernetes = '1.34.3'
[plugins.kubeadm.extra_args]
kubelet.max-pods = '50'
kubelet.v = '2'
scheduler.profiling = 'false'
scheduler.leader-elect = 'true'`)
	dir := b.Settings.Programs.Dir
	for _, name := range []string{"etcd", "kube-apiserver", "kube-scheduler", "kubelet"} {
		must(t, os.Symlink(testenv.Program(t, name), filepath.Join(dir, name)))
	}
	// Each older program lacks one flag.
	for program, flag := range map[string]string{
		"1.34.3/kubelet": "max-pods", "1.35.4/kubelet": "max-pods", "1.36.3/kube-scheduler": "profiling",
		"1.34.3/kube-scheduler": "leader-elect", "1.35.4/kube-scheduler": "other",
	} {
		must(t, os.WriteFile(filepath.Join(dir, program), fmt.Appendf(nil, `#!/bin/sh
case "$*" in *--%[1]s=*) echo 'Error: unknown flag: --%[1]s' >&2; exit 1; esac`, flag), 0o755))
	}
	must(t, b.planUpgradePath())
	got := strings.Split(fmt.Sprint(b.preflight(t.Context(), t.TempDir(), &catalog.Snapshot{})), "\n")
	want := []string{
		`board.toml:5: .*in Kubernetes 1.34.3, kubelet refuses this: unknown flag: --max-pods`,
		`board.toml:7: .*in Kubernetes 1.36.3, kube-scheduler refuses this: unknown flag: --profiling`,
	}
	if !slices.EqualFunc(got, want, func(line, pattern string) bool {
		return regexp.MustCompile(pattern).MatchString(line)
	}) {
		t.Errorf("got %q", got)
	}
}

func TestTheKubeletThatStartsIsTheOneThatTheNodeHasReached(t *testing.T) {
	b, root := upgradingBuilder(t, "plugins.upgrade.oldest_kubernetes = '1.34.3'"), filepath.Join(t.TempDir(), "root")
	must(t, b.planUpgradePath())
	must(t, b.addOlderVersions(t.Context()))
	intoRoot := strings.NewReplacer(" /run/", " "+root+"/run/", " /var/", " "+root+"/var/", " /usr/", " "+root+"/usr/")
	launcher := intoRoot.Replace(b.Parts.Programs[kubeletPath].Text)
	must(t, b.Parts.Programs.WriteDir(root))
	for _, c := range [][3]string{
		{"/unrelated", "", "1.37.2"},
		{controlplane.ReachedKubeletFile, "1.3", "1.37.2"},
		{controlplane.ReachedKubeletFile, "1.34", "1.34.3"},
		{controlplane.TriedKubeletFile, "1.35", "1.35.4"},
	} {
		must(t, os.MkdirAll(filepath.Dir(root+c[0]), 0o755))
		must(t, os.WriteFile(root+c[0], []byte(c[1]+"\n"), 0o644))
		got, err := run.Output(exec.CommandContext(t.Context(), "sh", "-c", launcher, "kubelet", "--v=1"))
		if must(t, err); !slices.Equal(strings.Fields(got), []string{c[2], "--v=1"}) {
			t.Errorf("with %s in %s, it starts %s", c[1], c[0], got)
		}
	}
}

func TestUpgradesThatCannotWorkAreRefused(t *testing.T) {
	const oldest = "plugins.upgrade.oldest_kubernetes = "
	for text, want := range map[string]string{
		oldest + "'1.34'\ncluster.engine = 'k3s'":            "the k3s engine runs only",
		oldest + "'1.34'\ncluster.engine = 'assets'":         "the assets engine runs only",
		oldest + "'1.34'\nbuild.programs.omit = ['kubelet']": "each older version brings a kubelet",
		oldest + "'1.33.4'":                                  "only 3 minor versions behind",
		oldest + "'1.38'":                                    "never downgraded",
		oldest + "'last year'":                               "is not a version",

		"plugins.upgrade.boot_loader = 'u-boot'\nbuild.os.compression = 'xz'": "U-Boot cannot load a kernel",
	} {
		if err := upgradingBuilder(t, text).addUpgrades(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
