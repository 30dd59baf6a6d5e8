package manifests_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/plugins/manifests"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/plugintest"
)

const dir = sdk.ManifestsDir + "/"

type files = map[string]string

func workload(name, podFields string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: %s, namespace: default},
  spec: {template: {spec: {containers: [{name: main, image: example.com/%[1]s}], %s}}}}`, name, podFields)
}

func start(t *testing.T, contents files) *plugintest.Device {
	t.Helper()
	device := plugintest.New(t, manifests.New())
	device.Installed = []string{"manifests", "longhorn"}
	for name, text := range contents {
		device.WriteFile(dir+name, text)
	}
	device.Describe("")
	return device
}

// declared returns what a component provides, but for the capability that identifies its version.
func declared(c sdk.Component) []string { return c.Provides[:len(c.Provides)-1] }

func TestEachUnownedFolderIsAComponent(t *testing.T) {
	device := start(t, files{
		"app/deep/a.yaml": workload("app", ""), "longhorn/a.yaml": "[", "app.bak/a.yaml": "[", ".git/a.yaml": "[",
		"README.md": "",
	})
	app := device.Component("app")
	got := fmt.Sprint(device.Names(), app.Images, app.After)
	if got != "[app app-versions app-store] [example.com/app] [pod-network]" || app.Scope != sdk.ClusterScope {
		t.Errorf("got %s in scope %d", got, app.Scope)
	}
	watched := device.DescribeWatched()
	if !slices.Equal(watched, []string{sdk.ManifestsDir, recordsFile, dir + "app", dir + "app/deep"}) {
		t.Errorf("watched %v", watched)
	}
	device.Converge("app")
}

func TestAFolderThatAppearsIsFound(t *testing.T) {
	device := start(t, nil)
	if len(device.Names()) > 0 || !slices.Contains(device.DescribeWatched(), sdk.ManifestsDir) {
		t.Fatalf("described %v and watched %v", device.Names(), device.DescribeWatched())
	}
	device.WriteFile(dir+"app/a.yaml", workload("app", ""))
	if components := device.Describe(""); len(components) == 0 || components[0].Name != "app" {
		t.Errorf("got %v", components)
	}
}

func TestComponentTOML(t *testing.T) {
	app := start(t, files{"app/a.yaml": workload("app", ""), "app/Component.TOML": "\ufeff" + `
needs = ["storage"]
after = ["cdi.kubevirt.io"]
before = ["gateway"]
provides = ["queue"]
required = false
roles = ["worker"]
stall = "5m"
ceiling = "1h"
images = ["example.com/extra:1"]
modules = ["can"]
services = ["chronyd"]
replace_images."example.com/app" = "example.com/app:2"
[[patches]]
kind = "DaemonSet"
name = "app"
merge.spec.template.spec.containers = [{ name = "main", args = ["-v"] }]
[[ready]]
kind = "DaemonSet"
name = "app"
jsonpath = "{.status.numberReady}"
value = "1"
[[ready]]
api_version = "example.com/v1"
kind = "Queue"
name = "main"
condition = "Available"`}).Component("app")
	got := fmt.Sprint(app.Needs, app.After, app.Before, declared(app), app.Roles, app.Images, app.Modules, app.Services,
		manifest.Containers(app.Objects[0]))
	const want = "[storage] [cdi.kubevirt.io pod-network] [gateway] [queue] [worker] " +
		"[example.com/app:2 example.com/extra:1] [can] [chronyd] " +
		"[map[args:[-v] image:example.com/app:2 name:main]]"
	if got != want || !app.BestEffort || app.Stall != 5*time.Minute || app.Ceiling != time.Hour {
		t.Errorf("got %+v", app)
	}
	if !slices.Equal(app.ReadyWhen, []sdk.Condition{
		{Object: app.Objects[0].Ref(), JSONPath: "{.status.numberReady}", Value: "1"},
		{Object: sdk.Ref{APIVersion: "example.com/v1", Kind: "Queue", Name: "main"}, Type: "Available"},
	}) {
		t.Errorf("ready when %+v", app.ReadyWhen)
	}
}

func TestOneBadFileBlocksOnlyItsComponent(t *testing.T) {
	const ready = "[[ready]]\nkind = 'DaemonSet'\n"
	for _, c := range []struct{ file, text, want string }{
		{"b.yaml", "a: b\n\tc: d", "b.yaml:2: not valid YAML"},
		{"b.yaml", "", "b.yaml: the file is empty"},
		{"component.toml", "\nneds = []", `component.toml:2: neds: unknown key; did you mean "needs"?`},
		{"component.toml", "needs = [\n'a',\n'B c']", "component.toml:3: needs.1:"},
		{"component.toml", "stall = 5m", "component.toml:1: not valid TOML"},
		{
			"component.toml", "\n[[patches]]\nkind = 'Job'\nname = 'a'",
			"component.toml:2: patches.0: the manifests have no Job a",
		},
		{"component.toml", "[replace_images]\n'a/b' = 'c'", `component.toml:2: replace_images."a/b": no manifest`},
		{
			"component.toml", ready + "name = 'bda'",
			`component.toml:1: ready.0: the manifests have no DaemonSet bda; did you mean "DaemonSet bad"?`,
		},
		{
			"component.toml", ready + "name = 'bad'\njsonpath = '.status'",
			"component.toml:4: ready.0.jsonpath: must be in braces",
		},
		{"components.toml", "", "components.toml: a folder's only TOML file"},
	} {
		device := start(t, files{
			"good/a.yaml": workload("good", ""), "bad/a.yaml": workload("bad", ""), "bad/" + c.file: c.text,
		})
		if bad := device.Component("bad"); !strings.HasPrefix(bad.Invalid, dir+"bad/"+c.want) || bad.Objects != nil {
			t.Errorf("%q gave %d objects and %q; want %s", c.text, len(bad.Objects), bad.Invalid, c.want)
		}
		if good := device.Component("good"); good.Invalid != "" || len(good.Objects) != 1 {
			t.Errorf("%q spoiled %+v", c.text, good)
		}
	}
}

func TestABrokenFolderStillProvides(t *testing.T) {
	db := start(t, files{
		"db/a.yaml": "[", "db/component.toml": "provides = ['sql']\nrequired = false\nstall = 1",
	}).Component("db")
	if strings.Count(db.Invalid, dir) != 2 || !db.BestEffort || !slices.Equal(db.Provides, []string{"sql"}) {
		t.Errorf("got %+v", db)
	}
}

func TestOnlyAManifestWithoutObjectsPrunes(t *testing.T) {
	device := start(t, files{"retired/a.yaml": "# gone\n", "daemon/component.toml": "services = ['iscsid']"})
	if retired := device.Component("retired"); retired.Objects == nil || len(retired.Objects) > 0 {
		t.Errorf("a manifest without objects gave %#v", retired.Objects)
	}
	if daemon := device.Component("daemon"); daemon.Objects != nil || daemon.Scope != sdk.NodeScope {
		t.Errorf("no manifest gave %+v", daemon)
	}
}

func TestWhatIsNotAppliedIsNamed(t *testing.T) {
	ignored := start(t, files{
		"app.yaml": workload("a", ""), "My_App/a.yaml": workload("b", ""),
	}).Component("stray-manifests")
	if !strings.Contains(ignored.Invalid, dir+"app.yaml: ") || !strings.Contains(ignored.Invalid, dir+"My_App: ") ||
		!ignored.BestEffort {
		t.Errorf("got %+v", ignored)
	}
}

func TestPodsWaitForTheNetworkUnlessItWaitsForThem(t *testing.T) {
	contents := files{
		"cni/component.toml":      "provides = ['pod-network']\nneeds = ['addresses']",
		"ipam/component.toml":     "provides = ['addresses']",
		"store/component.toml":    "before = ['ipam']",
		"eager/component.toml":    "wait_for_network = false",
		"undeclared/daemon.yaml":  workload("b", "hostNetwork: true, volumes: [{name: a, hostPath: {path: /etc/cni/net.d}}]"),
		"on-the-host/daemon.yaml": workload("b", "hostNetwork: true"),
	}
	contents["base/namespace.yaml"] = `{apiVersion: v1, kind: Namespace, metadata: {name: net}}`
	contents["undeclared/settings.yaml"] = `{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: net}}`
	for _, name := range []string{"app", "base", "cni", "ipam", "store", "eager", "undeclared"} {
		contents[name+"/a.yaml"] = workload(name, "")
	}
	device := start(t, contents)
	for _, name := range device.Names() {
		if c := device.Component(name); c.Invalid != "" || slices.Contains(c.After, sdk.PodNetwork) != (name == "app") {
			t.Errorf("%s comes after %v (%s)", name, c.After, c.Invalid)
		}
	}
}

func TestAnImageThatAlwaysPullsIsTakenFromTheDevice(t *testing.T) {
	device := start(t, files{"app/a.yaml": workload("app", `initContainers: [{image: "a:1", imagePullPolicy: Always},
  {image: "r:5000/a"}, {image: "a:latest"}, {image: "a:1"}, {image: a, imagePullPolicy: Never}]`)})
	for pull, want := range map[bool]string{
		false: "IfNotPresent,IfNotPresent,IfNotPresent,,Never,IfNotPresent", true: "Always,,,,Never,",
	} {
		device.Board.Images.Pull = pull
		var policies []string
		for _, container := range manifest.Containers(device.Describe("")[0].Objects[0]) {
			policies = append(policies, container.String("imagePullPolicy"))
		}
		if got := strings.Join(policies, ","); got != want {
			t.Errorf("with pull = %t got %s, want %s", pull, got, want)
		}
	}
}

func TestFoldersThatOutgrowOneMessageTogetherAllApply(t *testing.T) {
	text := strings.Repeat("x", 12<<20)
	large := func(name, last string) string {
		return `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "` + name + `"},
  "data": {"k": "` + text + last + `"}}`
	}
	device := start(t, files{"a/a.json": large("a", "1"), "b/a.json": large("b", "1"), "c/a.json": large("c", "2")})
	for name, last := range map[string]string{"a": "1", "c": "2"} {
		if c := device.Component(name); c.Invalid != "" || device.Render(name)[0].String("data", "k") != text+last {
			t.Errorf("%s is not whole: %s", name, c.Invalid)
		}
	}
	// Nodes compare the descriptions, so those must show every change.
	a, c := device.Component("a").Objects[0], device.Component("c").Objects[0]
	if a.String("data", "k") == c.String("data", "k") {
		t.Error("different data is described alike")
	}
}

func TestAFolderThatCannotBeSentFailsAlone(t *testing.T) {
	// JSON spells "<" in six bytes.
	large := workload("b", "note: "+strings.Repeat("<", 6<<20))
	device := start(t, files{"a/a.yaml": workload("a", ""), "large/a.yaml": large})
	got := device.Component("large").Invalid
	if !strings.HasPrefix(got, dir+"large: ") || device.Component("a").Invalid != "" {
		t.Errorf("got %q", got)
	}
}

func TestFoldersThatShareANamespaceDefineItAlike(t *testing.T) {
	namespace := func(metadata string) string {
		return `{apiVersion: v1, kind: Namespace, metadata: {name: shop, ` + metadata + `}}`
	}
	device := start(t, files{
		"a/a.yaml": namespace("labels: {a: b}"), "b/a.yaml": namespace(`annotations: {keelson.dev/stage: "-1"}`),
		"c/a.yaml": namespace("labels: {c: d}"),
	})
	for _, name := range []string{"a", "b-pre-1", "c"} {
		if got := fmt.Sprint(device.Render(name)[0]["metadata"]); got != "map[labels:map[a:b c:d] name:shop]" {
			t.Errorf("%s has %s", name, got)
		}
	}
}

func TestAWebhookThatALaterJobCompletesIsMarked(t *testing.T) {
	webhook := func(metadata, config string) string {
		return `{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration,
  metadata: {name: w, ` + metadata +
			`}, webhooks: [{clientConfig: {service: {name: s}, ` + config + `}}]}`
	}
	for _, c := range []struct {
		webhook, jobStage, want string
	}{
		{webhook("", ""), "1", "true"},
		{webhook("", ""), "0", ""},
		{webhook("", "caBundle: eA=="), "1", ""},
		{webhook("annotations: {cert-manager.io/inject-ca-from: a/b}", ""), "1", ""},
	} {
		job := `{apiVersion: batch/v1, kind: Job,
  metadata: {name: j, annotations: {keelson.dev/stage: "` + c.jobStage + `"}}}`
		got := start(t, files{"app/a.yaml": c.webhook, "app/b.yaml": job}).Render("app")[0]
		if got.String("metadata", "annotations", manifest.LateWebhookAnnotation) != c.want {
			t.Errorf("with a Job in stage %s got %v", c.jobStage, got)
		}
	}
}

func TestARenamedFolderDoesNotReplaceItsSecret(t *testing.T) {
	device := withSecret(t)
	device.Converge("app")
	for _, file := range []string{"a.yaml", "component.toml"} {
		device.WriteFile(dir+"shop/"+file, device.ReadFile(dir+"app/"+file))
	}
	device.Describe("")
	if err := device.TryApply("shop"); err == nil || !strings.Contains(err.Error(), "still contains its value") {
		t.Errorf("got %v", err)
	}
}
