package daemon_test

import (
	"testing"

	"keelson.dev/keelson/host/operator/cli"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

func TestWhatARemovalKeptIsListedAndTakesDeleteData(t *testing.T) {
	s := newSite(t)
	a := s.add("a", sdk.ControlPlane, "")
	a.expect("wait", 0)
	a.expect("prune", 0, "nothing was kept")
	a.expect("prune pant", cli.ExitFailure, "no component pant")
	recipe := sdk.Ref{APIVersion: "v1", Kind: "Secret", Namespace: "default", Name: "recipe"}
	const listed = "Secret default/recipe: someone else has written to it"

	for _, deletion := range []string{"prune paint --delete-data", "remove paint --delete-data"} {
		s.patch(recipe, "", sdk.Object{"stringData": sdk.Object{"theirs": "irreplaceable"}})
		a.expect("remove paint", 0, "Secret default/recipe was kept")
		a.expect("prune", 0, listed, `"keelson prune paint --delete-data"`)
		a.expect("remove paint", 0, listed)
		a.expect("remove paint --delete-data --dry-run", 0, listed)
		a.expect("prune --delete-data", cli.ExitFailure, "name the component")
		if s.get(recipe) == nil {
			t.Fatal("the Secret went unasked")
		}
		if a.expect(deletion, 0, listed, "pruned paint"); s.get(recipe) != nil {
			t.Fatalf("the Secret outlasts %q", deletion)
		}
		a.expect("prune", 0, "nothing was kept")
		a.expect("resume paint", 0)
		a.eventually("it is installed again", func() bool { return s.get(recipe) != nil })
		a.expect("wait", 0)
	}
}

func TestWhatAComponentLeftBehindIsListed(t *testing.T) {
	s := newSite(t)
	a := s.add("a", sdk.ControlPlane, "")
	a.expect("wait", 0)
	client := kube.New(kube.Options{})
	defer client.Close()
	client.Use(s.server.Kubeconfig)
	ledger := objectAt(sdk.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: "default", Name: "ledger"}, nil)
	s.must(client.ApplySet(t.Context(), kube.Set{Name: "shop", Manager: "keelson-site", Objects: []sdk.Object{ledger}}))
	s.patch(ledger.Ref(), "", sdk.Object{"data": sdk.Object{"sold": "7"}})

	a.expect("prune shop --delete-data", 0, `its objects (1) stay until "keelson remove shop"`)
	a.expect("remove shop", 0, "ConfigMap default/ledger was kept")
	a.expect("prune", 0, "ConfigMap default/ledger")
	if a.expect("remove shop --delete-data", 0, "removed shop"); s.get(ledger.Ref()) != nil {
		t.Error("the ConfigMap outlasts --delete-data")
	}
}
