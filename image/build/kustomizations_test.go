package build

import (
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
)

const kustomizedBoard = "[build]\nkustomizations.app = { path = 'site', component = 'app.toml' }\n" +
	"images.archives = ['app.tar']\n"

func kustomizedFiles(t *testing.T) map[string]string {
	return map[string]string{
		"base/kustomization.yaml": "resources: [pod.yaml]",
		"base/pod.yaml":           strings.Replace(appPod, appImage, "placeholder", 1),
		"site/kustomization.yaml": "resources: [../base]\nimages: [{name: placeholder, newName: example.com/app, newTag: '1'}]",
		"app.toml":                "# of the app\n",
		"app.tar":                 imageArchive(t, appImage, "one"),
	}
}

func (r rig) rendersAKustomization(t *testing.T) {
	s := r.newSite(t, kustomizedBoard, kustomizedFiles(t))
	files := s.built(t)
	wantFolder(t, files, sdk.ManifestsDir+"/app", "component.toml", "rendered.yaml")
	if index := files[layoutPath+"/index.json"]; !strings.Contains(index, appImage) {
		t.Errorf("the kustomization's image is not in the layout: %s", index)
	}
	if !strings.Contains(files[sbomFile], `"kustomization"`) {
		t.Error("the SBOM does not name it")
	}
	s.write(t, "base/pod.yaml", strings.Replace(appPod, "name: app", "name: My_App", 1))
	s.wantRefused(t, "kustomization app has checksum")
	const want = "board.toml:2: build.kustomizations.app: Pod default/My_App: metadata.name: "
	if err := Validate(t.Context(), s.cache, s.options()); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}
