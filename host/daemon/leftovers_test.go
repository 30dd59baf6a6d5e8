package daemon_test

import (
	"testing"

	"keelson.dev/keelson/host/operator/cli"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

func TestRemovalSaysWhatItKeptAndTakesWhatAComponentLeftBehind(t *testing.T) {
	s := newSite(t)
	a := s.add("a", sdk.ControlPlane, "")
	a.expect("wait", 0)
	client := kube.New(kube.Options{})
	defer client.Close()
	client.Use(s.server.Kubeconfig)
	account := func(name string) sdk.Ref {
		return sdk.Ref{APIVersion: "v1", Kind: "ServiceAccount", Namespace: "default", Name: name}
	}
	leave := func(name, manager string, shared sdk.Ref) {
		object := objectAt(shared, nil)
		object.Set("true", "metadata", "annotations", sdk.CreateOnly)
		objects := []sdk.Object{object, objectAt(account(name), nil)}
		s.must(client.ApplySet(t.Context(), kube.Set{Name: name, Manager: manager, Objects: objects}))
	}
	recipe := sdk.Ref{APIVersion: "v1", Kind: "Secret", Namespace: "default", Name: "recipe"}
	leave("old-paint", "keelson-site", paintRef())
	leave("disabled", "keelson-other", recipe)

	a.expect("remove paint", 0, "removed paint", "Secret default/recipe was kept: component disabled uses it")
	if s.get(paintRef()) != nil {
		t.Error("the component's former name kept its object")
	}
	a.expect("remove disabled", cli.ExitFailure)
	a.expect("remove old-paint --dry-run", 0, "old-paint")
	if s.get(account("old-paint")) == nil {
		t.Error("a dry run deleted it")
	}
	a.expect("remove old-paint", 0, "removed old-paint")
	if s.get(account("old-paint")) != nil || s.get(account("disabled")) == nil {
		t.Error("the wrong objects went")
	}
}

func TestAFolderThatIsNamedLikeAPluginIsNotDroppedSilently(t *testing.T) {
	a := newSite(t).add("a", sdk.ControlPlane, "")
	a.write("/usr/libexec/keelson/plugins/proxy", "")
	a.write(sdk.ManifestsDir+"/site/1.2.3/a.yaml", "# a release\n")
	a.expect("validate", 0)
	for _, name := range []string{"site", "proxy"} {
		a.write(sdk.ManifestsDir+"/"+name+"/deep/a.yaml", "# an app\n")
		a.expect("validate", cli.ExitFailure, sdk.ManifestsDir+"/"+name+": the folder is not applied")
	}
}
