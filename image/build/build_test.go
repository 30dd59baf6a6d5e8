package build

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/CycloneDX/cyclonedx-go"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/oci"
	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

const (
	appImage = "example.com/app:1"
	appBoard = "[build]\naddons.app = 'app'\nimages.archives = ['app.tar']\n"
	appPod   = "apiVersion: v1\nkind: Pod\nmetadata: {name: app, namespace: default}\n" +
		"spec: {containers: [{name: app, image: '" + appImage + "'}]}\n"
)

func appFiles(t *testing.T) map[string]string {
	return map[string]string{"app/pod.yaml": appPod, "app.tar": imageArchive(t, appImage, "one")}
}

// TestBuild is one test so that Keelson is linked once.
func TestBuild(t *testing.T) {
	r := newRig(t)
	for name, test := range map[string]func(*testing.T){
		"only what the board enables":        r.carriesOnlyWhatIsEnabled,
		"the agent comes with its plugin":    r.carriesTheAgent,
		"Keelson's files stay under 70 MB":   r.keelsonStaysSmall,
		"shared files behind links":          r.followsLinks,
		"a plugin's dist":                    r.carriesAPluginsDist,
		"mistakes in a plugin's dist":        r.refusesABadDist,
		"images outside pod specs":           r.carriesOperatorsImages,
		"a chart":                            r.rendersAChart,
		"a kustomization":                    r.rendersAKustomization,
		"one pin moves":                      r.movesOnePin,
		"k3s and its images":                 r.bundlesK3s,
		"release and SBOM":                   r.describesItself,
		"the pins apply until updated":       r.pinsApply,
		"files from elsewhere are pinned":    r.pinsBorrowedFiles,
		"keys and the trial's timer":         r.isUpgradable,
		"pulling fills a folder for a build": r.pullsForABuild,
		"a site's keys stay out":             r.keepsSiteKeysOut,
		"a drop-in is validated":             r.validatesADropIn,
		"mistakes":                           r.refusesMistakes,
		"a caller may go on after findings":  r.goesOnAfterFindings,
		"the example boards":                 r.examplesAreValid,
	} {
		t.Run(name, test)
	}
}

func wantFolder(t *testing.T, files map[string]string, dir string, want ...string) {
	t.Helper()
	var got []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if path.Dir(name) == dir {
			got = append(got, path.Base(name))
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s contains %v, want %v", dir, got, want)
	}
}

func (r rig) carriesOnlyWhatIsEnabled(t *testing.T) {
	r.withManifests(t)
	files := r.newSite(t, appBoard+`init = "openrc"
spare_plugins = ["access"]
plugins.recorder = "`+r.checkout+`/bin/recorder"
addons.recorder = "app"
[plugins.multus]
version = "4.2.4"
[plugins.longhorn]
enabled = false
`, appFiles(t)).built(t)
	wantFolder(t, files, catalog.PluginDir,
		"access", "failover", "kubeadm", "local-storage", "manifests", "multus", "node")
	wantFolder(t, files, sdk.ManifestsDir, "app", "multus")
	wantFolder(t, files, sdk.ManifestsDir+"/multus", "4.2.4")
	wantFolder(t, files, "/etc/runlevels/default", "keelson")
	wantFolder(t, files, "/etc/runlevels/sysinit", "keelson-trial")
	wantFolder(t, files, "/usr/lib/systemd")
	if index := files[layoutPath+"/index.json"]; !strings.Contains(index, appImage) {
		t.Errorf("the add-on's image is not in the layout: %s", index)
	}
}

func (r rig) followsLinks(t *testing.T) {
	s := r.newSite(t, appBoard, map[string]string{
		"shared/pod.yaml": appPod, "shared/log.toml": "log.level = 'debug'", "app/component.toml": "",
		"config.d/old.toml~": "",
		"app.tar":            imageArchive(t, appImage, "one"),
	})
	must(t, errors.Join(os.Symlink("../shared/pod.yaml", s.dir+"/app/pod.yaml"),
		os.Symlink("../shared/log.toml", s.dir+"/config.d/log.toml")))
	files := s.built(t)
	wantFolder(t, files, dropInDir, "00-small.toml", "log.toml")
	if files[sdk.ManifestsDir+"/app/pod.yaml"] != appPod || files[dropInDir+"/log.toml"] == "" {
		t.Error("the image has a link in place of the file")
	}
}

func (r rig) rendersAChart(t *testing.T) {
	t.Setenv("KEELSON_PROGRAMS_DIR", filepath.Dir(testenv.Program(t, programs.Helm)))
	s := r.newSite(t, "[build]\ncharts.app = { chart = 'chart', values = ['values.yaml'] }\n"+
		"images.archives = ['app.tar']\n", map[string]string{
		"chart/Chart.yaml":         "apiVersion: v2\nname: app\nversion: 1.0.0\n",
		"chart/templates/pod.yaml": strings.Replace(appPod, appImage, "{{ .Values.image }}", 1),
		"values.yaml":              "image: " + appImage,
		"app.tar":                  imageArchive(t, appImage, "one"),
	})
	if index := s.built(t)[layoutPath+"/index.json"]; !strings.Contains(index, appImage) {
		t.Errorf("the chart's image is not in the layout: %s", index)
	}
	s.write(t, "chart/values.yaml", "new: true")
	s.wantRefused(t, "chart app has checksum")
	s.write(t, "chart/templates/pod.yaml", strings.Replace(appPod, "name: app", "name: My_App", 1))
	const want = "board.toml:2: build.charts.app: Pod default/My_App: metadata.name: "
	if err := Validate(t.Context(), s.cache, s.options()); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func (r rig) keelsonStaysSmall(t *testing.T) {
	report, err := r.newSite(t, "[plugins.control-agent]\n", nil).build(t)
	must(t, err)
	at := slices.IndexFunc(report.Content, func(row Row) bool { return row.Name == keelsonRow })
	if at < 0 || report.Content[at].Bytes > 70e6 {
		t.Fatalf("Keelson's own files are over 70 MB: %v", report.Content)
	}
	t.Logf("%.1f MB", float64(report.Content[at].Bytes)/1e6)
}

func (r rig) carriesTheAgent(t *testing.T) {
	release, files := t.TempDir()+"/release", tree.Tree{oci.AgentArchive: {Mode: 0o644, Text: "as released"}}
	files.Program(hostPath, r.checkout+"/bin/keelson")
	files.Program(pluginsPath, r.checkout+"/bin/keelson-plugins")
	must(t, files.WriteDir(release))
	released := r
	released.checkout = release
	if _, carried := released.newSite(t, "", nil).built(t)[oci.AgentArchive]; carried {
		t.Error("a board without the plugin carries its image")
	}
	for from, want := range map[rig]string{r: `"architecture":"` + runtime.GOARCH + `"`, released: "as released"} {
		s := from.newSite(t, "[plugins.control-agent]\n", nil)
		_, err := s.build(t)
		must(t, err)
		if overlay, err := os.ReadFile(s.out()); err != nil || !strings.Contains(string(overlay), want) {
			t.Errorf("the overlay lacks %s (%v)", want, err)
		}
	}
}

func (r rig) isUpgradable(t *testing.T) {
	private, public, err := artifact.NewKey()
	must(t, err)
	keys := map[string]string{"release.pub": string(public), "both.pem": string(public) + string(private)}
	r.newSite(t, "[plugins.upgrade]", nil).wantRefused(t, "would trust no key")
	r.newSite(t, "build.keys = ['both.pem']", keys).wantRefused(t, "is not one Ed25519 public key")
	files := r.newSite(t, "build.keys = ['release.pub']\n[plugins.upgrade]", keys).built(t)
	wantFolder(t, files, upgrade.KeysDir, "release.pub")
	wantFolder(t, files, "/etc/systemd/system/sysinit.target.wants", "keelson-trial.service")

	r.newSite(t, "build.channel_keys = ['both.pem']", keys).wantRefused(t, "is not one Ed25519 public key")
	r.newSite(t, "build.channel_keys = ['release.pub']\n[plugins.upgrade]", keys).wantRefused(t, "would trust no key")
	files = r.newSite(t, "build.channel_keys = ['release.pub']", keys).built(t)
	wantFolder(t, files, channel.KeysDir, "release.pub")
}

func (r rig) describesItself(t *testing.T) {
	files := r.newSite(t, appBoard+"version = '2.1'\ninit = 'openrc'\n", appFiles(t)).built(t)
	if release := files[upgrade.ReleaseFile]; !strings.Contains(release, `"version": "2.1"`) ||
		!strings.Contains(release, `"board": "board"`) || !strings.Contains(release, appImage) {
		t.Errorf("the release is %s", release)
	}
	var bom cyclonedx.BOM
	must(t, cyclonedx.NewBOMDecoder(strings.NewReader(files[sbomFile]), cyclonedx.BOMFileFormatJSON).Decode(&bom))
	var names []string
	for _, component := range *bom.Components {
		names = append(names, component.Name)
		if strings.HasPrefix(component.Name, "keelson") && component.Components == nil {
			t.Errorf("the SBOM has no modules for %s", component.Name)
		}
	}
	if want := []string{appImage, "keelson", "keelson-plugins", "rootfs"}; !slices.Equal(names, want) {
		t.Errorf("the SBOM lists %v, want %v", names, want)
	}
	if !strings.Contains(files[sbomFile], "pkg:golang/github.com/hashicorp/go-plugin@v") {
		t.Error("the SBOM lacks the modules that Keelson is made of")
	}
}

func (r rig) pinsApply(t *testing.T) {
	s := r.newSite(t, appBoard+"plugins.recorder = 'recorder'\n[plugins.recorder]\n", appFiles(t))
	s.write(t, "recorder", "#!/bin/sh\nexec "+r.checkout+"/bin/recorder\n")
	s.write(t, "config.d/10-omit.toml", "build.images.omit = ['registry.k8s.io/*', 'keelson.dev/*']")
	first := s.built(t)
	if !maps.Equal(first, s.built(t)) {
		t.Error("a second build has other files")
	}
	for _, change := range []struct{ file, text, want string }{
		{"app.tar", imageArchive(t, appImage, "two"), "but it is pinned to sha256:"},
		{"recorder", "#!/bin/sh\n# 2\nexec " + r.checkout + "/bin/recorder\n", "plugin recorder has checksum sha256:"},
	} {
		s.write(t, change.file, change.text)
		s.wantRefused(t, change.want)
		must(t, Lock(t.Context(), s.cache, s.options()))
		s.built(t)
	}
	s.write(t, "config.d/20-more.toml", "build.images.extra = ['example.com/other:1']")
	s.wantRefused(t, "image example.com/other:1 is not pinned")
	s.write(t, "board.lock", "")
	s.wantRefused(t, "board.lock pins nothing")
}

func (r rig) pinsBorrowedFiles(t *testing.T) {
	other := r.newSite(t, "", map[string]string{"motd": "one", "password": "one", "app/component.toml": ""})
	must(t, os.Chmod(other.dir+"/password", 0o600))
	s := r.newSite(t, strings.ReplaceAll(`[build]
addons.app = "OTHER/app"
files = { "/etc/motd" = "OTHER/motd", "/etc/password" = "OTHER/password", "/etc/issue" = "issue" }
`, "OTHER", other.dir), map[string]string{"issue": "one"})
	s.built(t)
	s.write(t, "issue", "two")
	other.write(t, "password", "two")
	s.built(t)
	other.write(t, "motd", "two")
	s.wantRefused(t, "file files./etc/motd has checksum")
	other.write(t, "app/component.toml", "# two")
	s.wantRefused(t, "file addons.app has checksum")
	s.wantRefused(t, "--format overlay --arch "+runtime.GOARCH+" --init systemd")
}

func (r rig) refusesMistakes(t *testing.T) {
	zeros := strings.Repeat("0", 64)
	for config, want := range map[string]string{
		"[build]\nflesh = '1GiB'": `board.toml:2: build.flesh: ` +
			`unknown key; did you mean "flash"?`,
		"[build]\nplugins.acme = 'nowhere'":        "board.toml:2: build.plugins.acme: there is no ",
		"[plugins.kubeadm]\nsanss = []":            "board.toml:2: plugins.kubeadm.sanss: unknown key",
		"build.images.archives = ['board.tar']":    "board.tar is an input of the build",
		"[plugins.longhorm]":                       "did you mean longhorn?",
		"[plugins.multus]\nversion = '1.0.0'":      "board.toml:2: plugins.multus.version: choose one of 4.",
		"[plugins.node]\nsha256 = '" + zeros + "'": "but plugins.node.sha256 pins " + zeros,
		"[build]\naddons.app = 'broken'":           "/broken/pod.yaml",
		"[build]\naddons.per-site = 'misspelt'": "/misspelt/port.yaml:1: " +
			"Service app: spec.ports[0].protocol: Unsupported value",
		"[build]\naddons.app = 'misspelt'": "/misspelt/pod.yaml:4: " +
			"Pod default/app: spec.container: unknown field",
		"plugins.kubeadm.kubelet.imageGCHighThresholdPercent = 70": "board.toml:1: " +
			"plugins.kubeadm.kubelet.imageGCHighThresholdPercent: kubelet refuses",
		"[build]\naddons.app = 'app'":                       "image " + appImage,
		appBoard + "flash = '1GiB'":                         "more than build.flash",
		"[build]\nplugins.acme = 'app.tar'\n[plugins.acme]": "neither a Linux program nor a script",
	} {
		files := appFiles(t)
		files["broken/pod.yaml"], files["board.tar"] = "kind: [\n", "an earlier output"
		files["misspelt/pod.yaml"] = strings.Replace(appPod, "containers", "container", 1)
		files["misspelt/port.yaml"] = "{apiVersion: v1, kind: Service, metadata: {name: " +
			"app}, spec: {ports: [{port: '${keelson.value.port}', protocol: tcp}]}}"
		files["misspelt/component.toml"] = "values.port.type = 'integer'"
		r.newSite(t, config, files).wantRefused(t, want)
	}
	b := Builder{Settings: board.Settings{Arch: otherArch()}}
	if err := b.checkArch(r.checkout + "/bin/recorder"); err == nil ||
		!strings.Contains(err.Error(), "the board is "+otherArch()) {
		t.Errorf("a program of the wrong architecture gave %v", err)
	}
}

// examplesAreValid also checks what each would carry, by the images' names.
func (r rig) examplesAreValid(t *testing.T) {
	r.withManifests(t)
	wants := map[string]struct{ has, lacks []string }{
		"gateway.toml": {has: []string{"kube-apiserver", "multus"}, lacks: []string{"longhorn", "kubevirt"}},
		"vm-host.toml": {has: []string{"kube-apiserver", "multus", "longhorn-manager", "virt-launcher", "cdi-importer"}},
		"witness.toml": {has: []string{"etcd"}, lacks: []string{"longhorn", "kubevirt"}},
	}
	boards, err := os.ReadDir("../boards")
	must(t, err)
	for _, entry := range slices.DeleteFunc(boards, func(e os.DirEntry) bool { return path.Ext(e.Name()) != ".toml" }) {
		t.Run(entry.Name(), func(t *testing.T) {
			images, want := strings.Join(r.needsOf(t, "../boards/"+entry.Name()).Images, " "), wants[entry.Name()]
			carries := func(part string) bool { return strings.Contains(images, part) }
			if len(want.has) == 0 || slices.ContainsFunc(want.lacks, carries) || len(slices.DeleteFunc(want.has, carries)) > 0 {
				t.Errorf("it would carry %s; want %+v", images, wants[entry.Name()])
			}
		})
	}
}

func (r rig) needsOf(t *testing.T, config string) Needs {
	t.Helper()
	overrides := board.Overrides{Arch: runtime.GOARCH, ProgramsDir: r.programs}
	options := Options{Config: config, Keelson: r.checkout, Offline: true, Overrides: overrides}
	b, _, err := start(r.cache, options)
	must(t, err)
	defer b.Close()
	must(t, b.validate(t.Context(), options))
	return b.Needs
}

// goesOnAfterFindings drives a Builder as a caller does that wants an image of a faulty board.
func (r rig) goesOnAfterFindings(t *testing.T) {
	for text, want := range map[string]string{
		"node.rol = 'worker'": "node.rol",
		"[plugins.upgrade]":   "would trust no key",
		"[plugins.nowhere]":   "nowhere",

		"plugins.node.sha256 = '" + strings.Repeat("0", 64) + "'": "has checksum",
	} {
		s := r.newSite(t, text, nil)
		b, err := New(r.cache.Offline(), board.Defaults(board.Overrides{ProgramsDir: r.programs}))
		must(t, err)
		must(t, b.AddBoard(s.options().Config))
		var found error
		for _, err := range []error{b.LoadConfig(), b.AddSoftware(t.Context(), r.checkout), b.Survey(t.Context())} {
			if _, ok := errors.AsType[Findings](err); err != nil && !ok {
				t.Errorf("%s: %v is no finding", text, err)
			}
			found = errors.Join(found, err)
		}
		if !strings.Contains(fmt.Sprint(found), want) || b.Parts.Keelson[hostPath].Source == "" {
			t.Errorf("%s: got %v and the files %v, want %q and Keelson", text, found, b.Parts.Keelson.Paths(), want)
		}
		b.Close()
	}
}

func TestASysextContainsOnlyUsr(t *testing.T) {
	files := tree.Tree{}
	files.Text("/etc/keelson/config.toml", "")
	files.Dir("/opt/cni/bin")
	files.Link("/etc/systemd/system/sysinit.target.wants/keelson-trial.service",
		"/usr/lib/systemd/system/keelson-trial.service")
	extension, err := asSysext(files, "gw", "amd64")
	must(t, err)
	if len(extension.Below("/usr")) != len(extension) || len(extension.Below("/usr/share/factory/etc/keelson")) != 1 ||
		!strings.Contains(extension["/usr/lib/extension-release.d/extension-release.gw"].Text, "ARCHITECTURE=x86-64") {
		t.Errorf("the extension has %v", extension)
	}
	files.Text("/etc/motd", "")
	if _, err := asSysext(files, "gw", "amd64"); err == nil {
		t.Error("a file outside /usr was dropped without a word")
	}
}

func TestThePeakCountsTwoOfEverything(t *testing.T) {
	const mib = 1 << 20
	report := Report{Image: 300 * mib, Slot: defaultSlot(300 * mib)}
	report.Peak = peak(report, 200*mib, 150*mib)
	// Slots of 512, 66 around them, and 850 that must be no more than 85% of the rest.
	report.Flash = (2*512 + 66 + 1000) * mib
	must(t, report.checkFlash())
	if report.Flash--; report.checkFlash() == nil {
		t.Errorf("%v fits in a byte less", report.Peak)
	}
}

func TestParseFormat(t *testing.T) {
	for _, c := range []struct {
		name, out string
		want      Format
	}{
		{"", "a.tar", Overlay}, {"", "a.raw", Sysext}, {"", "a.squashfs", Squashfs}, {"", "a.img", Disk},
		{"disk", "a.raw", Disk}, {"", "a.tar.gz", ""}, {"iso", "a.tar", ""},
	} {
		if got, err := ParseFormat(c.name, c.out); got != c.want || (err == nil) != (c.want != "") {
			t.Errorf("ParseFormat(%q, %q) = %q, %v", c.name, c.out, got, err)
		}
	}
}
