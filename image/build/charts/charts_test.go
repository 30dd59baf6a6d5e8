package charts_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/image/build/charts"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

func newChart(t *testing.T, files map[string]string) charts.Options {
	t.Helper()
	t.Parallel()
	chart, dir := fstest.MapFS{}, filepath.Join(t.TempDir(), "a, b")
	files["Chart.yaml"] = "{apiVersion: v2, name: app, version: 1.0.0, kubeVersion: '>=1.30.0'}"
	for name, text := range files {
		chart[name] = &fstest.MapFile{Data: []byte(text)}
	}
	if err := os.CopyFS(dir, chart); err != nil {
		t.Fatal(err)
	}
	return charts.Options{Helm: testenv.Program(t, "helm"), Chart: dir, Name: "app", Kubernetes: "1.34.3"}
}

func render(t *testing.T, opts charts.Options) (objects []sdk.Object, dir string) {
	t.Helper()
	dir = t.TempDir()
	if err := charts.Render(t.Context(), opts, dir); err != nil {
		t.Fatal(err)
	}
	objects, err := manifest.ReadFS(os.DirFS(filepath.Join(dir, "app")), ".")
	if err != nil {
		t.Fatal(err)
	}
	return objects, filepath.Join(dir, "app")
}

func refusal(t *testing.T, opts charts.Options) string {
	t.Helper()
	dir := t.TempDir()
	err := charts.Render(t.Context(), opts, dir)
	if left, _ := os.ReadDir(dir); err == nil || len(left) > 0 {
		t.Fatalf("got %v, and %v was written", err, left)
	}
	return err.Error()
}

func hook(kind, name, events string, weight int) string {
	version := "v1"
	if kind == "Job" {
		version = "batch/v1"
	}
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, spec: {}, metadata: {%s, annotations: "+
		"{helm.sh/hook: %q, helm.sh/hook-weight: '%d'}}}\n", version, kind, name, events, weight)
}

func TestHooksBecomeStagesInHelmsOrder(t *testing.T) {
	const crd = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: %s.example.com}\n"
	opts := newChart(t, map[string]string{
		"crds/all.yaml": fmt.Sprintf(crd+"---\n"+crd, "gadgets", "widgets"),
		"templates/main.yaml": "apiVersion: v1\nkind: Service\nmetadata: {name: main}\n---\n" +
			"apiVersion: v1\nkind: Secret\nmetadata: {name: both}\n",
		"templates/hooks.yaml": hook("Job", "name: late", "pre-install,pre-upgrade", 10) +
			hook("Job", "name: b", "pre-install", 2) + hook("Job", "generateName: a-", "pre-install", 2) +
			hook("ServiceAccount", "name: z", "pre-install, post-install", 2) + hook("ServiceAccount",
			"name: z", "post-delete", 0) +
			hook("Secret", "name: both", "pre-install", -5) +
			hook("Job", "name: twice", "pre-install,post-install", 20) + hook("Pod", "name: announce", "post-install", -1) +
			hook("Pod", "name: 'test-{{ randAlpha 5 | lower }}'", "test", 0) + hook("Job", "name: migrate", "pre-upgrade", 0),
	})
	var notes, got []string
	opts.Note = func(line string) { notes = append(notes, line) }
	objects, _ := render(t, opts)
	for _, object := range objects {
		got = append(got, object.String("metadata", "annotations", manifest.StageAnnotation)+" "+object.Ref().String())
	}
	const want = `-5 CustomResourceDefinition gadgets.example.com
-5 CustomResourceDefinition widgets.example.com
-5 Namespace app
-5 Secret app/both
-4 Job app/a
-4 ServiceAccount app/z
-3 Job app/b
-2 Job app/late
-1 Job app/twice
 Service app/main
1 Job app/announce
2 Job app/twice-post`
	if strings.Join(got, "\n") != want {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
	if len(notes) != 3 || !strings.Contains(fmt.Sprint(notes), "Job migrate, a pre-upgrade hook") {
		t.Errorf("noted %q", notes)
	}
}

func TestValuesVersionAndComponent(t *testing.T) {
	opts := newChart(t, map[string]string{
		"values.yaml": "{a: chart, b: chart}", "board.yaml": "b: 'yes'", "spec.toml": "required = false\n",
		"templates/map.yaml": `apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
big: 9007199254740993
data:
  a: overwritten
  a: {{ .Values.a }}
  b: {{ quote .Values.b }}
  c: "{{ .Capabilities.KubeVersion.Minor }} {{ .Capabilities.APIVersions.Has "example.com/v1" }}"
  d: |
    ---
`,
	})
	opts.Namespace, opts.APIVersions = "kube-system", []string{"example.com/v1"}
	opts.Values, opts.Component = []string{filepath.Join(opts.Chart, "board.yaml")}, filepath.Join(opts.Chart, "spec.toml")
	objects, dir := render(t, opts)
	const want = "[map[apiVersion:v1 big:9007199254740993 data:map[a:chart b:yes c:34 true d:---\n" +
		"] kind:ConfigMap metadata:map[name:app namespace:kube-system]]]"
	spec, _ := os.ReadFile(filepath.Join(dir, "component.toml"))
	if fmt.Sprint(objects) != want || objects[0].String("data", "b") != "yes" || string(spec) != "required = false\n" {
		t.Errorf("got %v and %q", objects, spec)
	}
	opts.Kubernetes = "1.29.0"
	if got := refusal(t, opts); !strings.Contains(got, ">=1.30.0") {
		t.Errorf("got %s", got)
	}
	opts.Chart = "vendor/app"
	if got := refusal(t, opts); !strings.Contains(got, "no such file") {
		t.Errorf("got %s", got)
	}
}

func TestRandomChartIsRefusedWithoutItsValues(t *testing.T) {
	opts := newChart(t, map[string]string{"templates/secret.yaml": `apiVersion: v1
kind: Secret
metadata: {name: login, annotations: {built: "{{ now | unixEpoch }}"}}
stringData: {user: admin, password: "sesame{{ randAlphaNum 16 }}"}
`})
	got := refusal(t, opts)
	if !strings.Contains(got, "\n  Secret app/login: metadata.annotations.built\n"+
		"  Secret app/login: stringData.password\n") || strings.Contains(got, "sesame") {
		t.Errorf("got %s", got)
	}
}

func TestAGitLFSPointerIsNamed(t *testing.T) {
	opts := newChart(t, map[string]string{
		"app.tgz": "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n",
	})
	opts.Chart += "/app.tgz"
	if got := refusal(t, opts); !strings.Contains(got, "git lfs pull") {
		t.Error(got)
	}
}

func TestOnlyANamespaceThatEveryClusterHasIsNotCreated(t *testing.T) {
	opts := newChart(t, map[string]string{"templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"})
	for namespace, want := range map[string]bool{"kube-prometheus-stack": true, "kube-system": false} {
		opts.Namespace = namespace
		if objects, _ := render(t, opts); (objects[0].String("kind") == "Namespace") != want {
			t.Errorf("%s: got %v", namespace, objects)
		}
	}
}

func TestAChartIsRenderedAgainOnlyWhenAnInputChanges(t *testing.T) {
	opts := newChart(t, map[string]string{"templates/NOTES.txt": ""})
	c, err := cache.New(t.TempDir(), io.Discard)
	linked, values := filepath.Join(t.TempDir(), "a.yaml"), filepath.Join(t.TempDir(), "values.yaml")
	if err := errors.Join(err, os.Symlink(linked, opts.Chart+"/templates/a.yaml")); err != nil {
		t.Fatal(err)
	}
	opts.Values = []string{values}
	renderWith := func(prefix, suffix string) string {
		template := "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + prefix + "-{{ .Values.suffix }}"
		err := errors.Join(
			os.WriteFile(linked, []byte(template), 0o600), os.WriteFile(values, []byte("suffix: "+suffix), 0o600))
		dir, renderErr := charts.RenderOnce(t.Context(), c, opts)
		text, readErr := os.ReadFile(filepath.Join(dir, "chart.yaml"))
		if err := errors.Join(err, renderErr, readErr); err != nil || !strings.Contains(string(text), prefix+"-"+suffix) {
			t.Fatalf("got %s, %v", text, err)
		}
		return dir
	}
	first := renderWith("one", "a")
	renderWith("two", "a")
	renderWith("one", "b")
	if again := renderWith("one", "a"); again != first {
		t.Errorf("the same inputs gave %s and %s", first, again)
	}
}
