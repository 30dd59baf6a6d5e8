package kustomize

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"keelson.dev/keelson/sdk/manifest"
)

const pod = `apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  containers: [{name: app, image: "app:1", envFrom: [{configMapRef: {name: settings}}]}]
`

func render(t *testing.T, files map[string]string) (Rendered, error) {
	dir, folder := t.TempDir(), fstest.MapFS{"base/pod.yaml": {Data: []byte(pod)}, "site/unused.txt": {}}
	folder["base/kustomization.yaml"] = &fstest.MapFile{Data: []byte("resources: [pod.yaml]")}
	for name, text := range files {
		folder["site/"+name] = &fstest.MapFile{Data: []byte(text)}
	}
	if err := os.CopyFS(dir, folder); err != nil {
		t.Fatal(err)
	}
	return Render(dir + "/site")
}

func TestAnOverlayIsRenderedHoweverItWasSaved(t *testing.T) {
	const overlay = `resources: [../base]
namespace: shop
images: [{name: app, newTag: "2"}]
commonAnnotations: {docs: "https://example.com/app"}
configMapGenerator: [{name: settings, envs: [site.env], literals: ["url=https://example.com", "on=yes"]}]
`
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	for _, saved := range []func(string) string{strings.Clone, windows} {
		rendered, err := render(t, map[string]string{"kustomization.yaml": saved(overlay), "site.env": saved("zip=0123\n")})
		if err != nil {
			t.Fatal(err)
		}
		objects := manifest.MustParse("rendered", rendered.Manifest)
		app, settings := objects[0], objects[1]
		uses := manifest.Containers(app)[0].Objects("envFrom")[0].String("configMapRef", "name")
		if app.Ref().Namespace != "shop" || manifest.Images(objects)[0] != "app:2" || uses != settings.Ref().Name ||
			settings.String("data", "zip") != "0123" || settings.String("data", "on") != "yes" {
			t.Errorf("it rendered:\n%s", rendered.Manifest)
		}
		want := []string{"../base/kustomization.yaml", "../base/pod.yaml", "kustomization.yaml", "site.env"}
		if got := slices.Sorted(maps.Keys(rendered.Inputs)); !slices.Equal(got, want) {
			t.Errorf("its inputs are %v", got)
		}
	}
}

func TestWhatIsNotLocalIsRefused(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("it asked for %s", r.URL)
	}))
	defer server.Close()
	const remote, base = "names a URL or a Git repository", "resources: [../base]\n"
	config := "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: 'URL/patch.yaml'}"
	for text, want := range map[string]string{
		"resources:\n- ../base\n- URL/app.yaml":                        "kustomization.yaml:3: resources " + remote,
		"Components: ['URL/org/repo//part?ref=v1']":                    remote,
		"bases: ['git@127.0.0.1:org/repo.git']":                        remote,
		base + "patches: [{path: 'URL/patch.yaml'}]":                   remote,
		"configMapGenerator: [{name: c, files: ['key=URL/file']}]":     remote,
		"commonAnnotations: {a: &far 'URL/a'}\nresources: [*far]":      remote,
		base + "transformers: [patcher.yaml]":                          "patcher.yaml:1: path " + remote,
		base + "transformers: [\"" + config + "\"]":                    remote,
		"helmCharts: [{name: broker}]":                                 "[build.charts]",
		base + "transformers: [plugin.yaml]":                           "external plugins disabled",
		"resources: [../base/pod.yaml]":                                "is not in or below",
		"resources: [absent.yaml]":                                     "absent.yaml",
		"resource: [../base]":                                          `unknown field "resource"`,
		"apiVersion: kustomize.config.k8s.io/v1beta1\nnamespace: shop": "renders no object",
	} {
		here := strings.NewReplacer("URL", server.URL).Replace
		_, err := render(t, map[string]string{
			"kustomization.yaml": here(text), "patcher.yaml": here(config),
			"plugin.yaml": "apiVersion: example.com/v1\nkind: Edit\nmetadata:\n  name: e\n" +
				"  annotations: {config.kubernetes.io/function: 'exec: {path: /bin/cat}'}\n",
		})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
	if _, err := render(t, nil); !strings.Contains(fmt.Sprint(err), "has no kustomization.yaml") {
		t.Errorf("got %v", err)
	}
}
