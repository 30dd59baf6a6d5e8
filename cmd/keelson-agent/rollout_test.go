package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

func TestControlPlaneFirstAndOneAtATime(t *testing.T) {
	s := newSite(t)
	worker, witness, plane := s.add("a", sdk.Worker), s.add("b", sdk.Witness), s.add("c", sdk.ControlPlane)
	sum := strings.Repeat("ab", 32)
	s.apply("two",
		"version: '2.0'\nallowStop: true\nimage: {url: 'http://releases.example/2.0', sha256: "+sum+", signature: c2ln}")
	plane.awaitPhase(upgrade.Downloading)
	want := upgrade.Request{
		Version: "2.0", URL: "http://releases.example/2.0", SHA256: sum, Signature: "c2ln",
		AllowStop: true, StageOnly: true, By: "OSUpgrade two",
	}
	if got := plane.state().request; got != want {
		t.Errorf("the request is %+v", got)
	}
	plane.enter(upgrade.Downloading, 40, "")
	s.shows("two", "[Progressing] 0/3 | c: Downloading 40%, b: Pending, a: Pending")

	plane.enter(upgrade.Rebooting, 0, "")
	s.shows("two", "c: Rebooting")
	plane.halt()
	s.setCondition("c", socket.ReadyCondition, "False", "kubelet is starting")
	s.shows("two", "c: kubelet is starting")
	s.setCondition("c", socket.ReadyCondition, "True", "ready")
	plane.enter(upgrade.Trial, 0, "waiting for DNS")
	plane.run()
	s.shows("two", "c: Trial", "c: waiting for DNS")

	plane.edit(func(h *hostState) { h.status.Phase = upgrade.Committed })
	s.shows("two", "c: Settling", "waiting for the commit")
	plane.edit(func(h *hostState) { h.device = socket.Device{Failing: true, Summary: "kubernetes-version failed"} })
	s.shows("two", "[Held]", "c: Stuck", "c: kubernetes-version failed")
	s.wantUntouched(witness, worker)
	plane.edit(func(h *hostState) { h.device = socket.Device{Ready: true} })

	witness.awaitPhase(upgrade.Downloading)
	s.wantUntouched(worker)
	witness.rebootInto(upgrade.Committed, "")
	worker.rebootInto(upgrade.Committed, "")
	s.shows("two", "[Succeeded] 3/3")
	s.emits("Normal", "NodeSucceeded", "node c, release 2.0")
	s.emits("Warning", "NodeStuck", "kubernetes-version failed")
	s.emits("Normal", "Succeeded", "release 2.0")
	complete, err := s.admin.Check(t.Context(), sdk.Condition{Object: upgradeRef("two"), Type: "Complete"})
	if s.must(err); !complete.Ready {
		t.Errorf("kubectl wait would go on waiting for %s", complete.Message)
	}

	before := s.get("two").ResourceVersion
	late := s.add("d", sdk.Worker)
	if s.wantUntouched(late); s.get("two").ResourceVersion != before {
		t.Error("a finished OSUpgrade was written to")
	}
	s.apply("two", toTwo+"retry: 1")
	late.rebootInto(upgrade.Committed, "")
	s.shows("two", "[Succeeded] 4/4")
}

func TestOnlyAFailureThatLastsIsStuck(t *testing.T) {
	s := newSite(t)
	plane := s.add("a", sdk.ControlPlane)
	s.apply("two", toTwo)
	plane.rebootInto(upgrade.Trial, "")
	plane.edit(func(h *hostState) { h.status.Phase = upgrade.Committed })
	// Together they are more than the agent's patience.
	for _, waits := range []string{"waiting for etcd", "waiting for the scheduler"} {
		plane.edit(func(h *hostState) { h.device, h.blips = socket.Device{Summary: waits}, 10 })
		s.shows("two", "[Progressing]", "a: Settling", waits)
	}
	if events := s.events("Warning", "NodeStuck"); strings.Contains(events, "connection refused") {
		t.Errorf("a passing failure raised an alarm: %s", events)
	}
	plane.edit(func(h *hostState) { h.device = socket.Device{Failing: true, Summary: "no such flag"} })
	s.shows("two", "[Held]", "a: Stuck", "no such flag")
	s.emits("Warning", "NodeStuck", "no such flag")

	plane.halt()
	plane.edit(func(h *hostState) { h.device.Summary = "still no such flag" })
	plane.run()
	s.shows("two", "a: Stuck", "still no such flag")
	if events := s.events("Normal", "NodeSettling"); strings.Contains(events, "still") {
		t.Errorf("a restarted agent took the node for repaired: %s", events)
	}
}

func TestFallingBackStopsTheRolloutUntilSomeoneAsks(t *testing.T) {
	s := newSite(t)
	a, b := s.add("a", sdk.ControlPlane), s.add("b", sdk.Worker)
	s.apply("two", toTwo)
	a.rebootInto(upgrade.FellBack, "camera never got ready")
	stopped := func() {
		t.Helper()
		s.shows("two",
			"[Failed] 0/2 | a: FellBack, b: Pending | a: camera never got ready; to try again, set spec.retry to 1")
		if s.wantUntouched(b); a.state().attempts != 1 {
			t.Fatal("it was tried again unasked")
		}
	}
	stopped()
	s.emits("Warning", "Failed", "camera never got ready")
	s.apply("two", toTwo+"allowStop: true")
	stopped()
	s.must(s.admin.Delete(t.Context(), upgradeRef("two"), sdk.DeleteOptions{}))
	_, err := a.Cancel(t.Context()) // so that only the list of failures remembers
	s.must(err)
	s.apply("two", toTwo)
	stopped()

	s.apply("two", toTwo+"retry: 1")
	a.rebootInto(upgrade.Committed, "")
	b.rebootInto(upgrade.Committed, "")
	s.shows("two", "[Succeeded] 2/2")
}

func TestAFailedUpgradeNeitherBlocksNorUndoesTheNext(t *testing.T) {
	s := newSite(t)
	a, b := s.add("a", sdk.ControlPlane), s.add("b", sdk.Worker)
	s.apply("two", toTwo)
	a.rebootInto(upgrade.Refused, "the signature is wrong")
	s.shows("two", "[Failed]", "a: the signature is wrong")
	s.apply("three", strings.ReplaceAll(toTwo, "2.0", "3.0"))
	a.rebootInto(upgrade.Committed, "")
	b.rebootInto(upgrade.Committed, "")
	s.shows("three", "[Succeeded]")
	s.do(http.MethodDelete, "/api/v1/nodes/a", "")
	if s.linger(); a.state().attempts != 2 || b.state().attempts != 1 {
		t.Errorf("the old OSUpgrade woke up: %+v, %+v", a.state(), b.state())
	}
	s.shows("two", "[Failed]")
}

func TestAGuardBlocksAndPauseAndDeletionReachTheHost(t *testing.T) {
	s := newSite(t)
	a, b := s.add("a", sdk.ControlPlane), s.add("b", sdk.Worker)
	s.apply("two", toTwo+"paused: true")
	s.shows("two", "[Paused]")
	s.wantUntouched(a)
	s.apply("two", toTwo)
	a.awaitPhase(upgrade.Downloading)
	a.enter(upgrade.Held, 0, "longhorn: a volume has its last replica here")
	s.shows("two", "[Held]", "a: Held, b: Pending", "a: longhorn: a volume has its last replica here")
	s.emits("Warning", "NodeHeld", "last replica")
	s.linger()
	before := s.get("two").ResourceVersion
	if s.wantUntouched(b); s.get("two").ResourceVersion != before {
		t.Error("a blocked rollout goes on writing")
	}

	s.apply("two", toTwo+"paused: true")
	a.awaitPhase(upgrade.Paused)
	s.shows("two", "[Paused]", "a: Paused")
	s.apply("two", toTwo)
	a.awaitPhase(upgrade.Downloading)

	a.halt()
	s.must(s.admin.Delete(t.Context(), upgradeRef("two"), sdk.DeleteOptions{}))
	a.run()
	a.awaitPhase(upgrade.Idle)
}

func TestAnOperatorsOwnUpgradeIsLeftAlone(t *testing.T) {
	s := newSite(t)
	a := s.add("a", sdk.ControlPlane)
	own := upgrade.Request{Version: "1.5", URL: "http://stick/1.5"}
	_, err := a.Start(t.Context(), own)
	s.must(err)
	s.apply("two", toTwo)
	s.shows("two", "[Held]", "another upgrade of this node to end (1.5: Downloading)")
	s.must(s.admin.Delete(t.Context(), upgradeRef("two"), sdk.DeleteOptions{}))
	if s.linger(); a.state().request != own {
		t.Errorf("the request became %+v", a.state().request)
	}
}

func TestOnlyTheWindowAndHealthyPredecessorsLetANodeGoDown(t *testing.T) {
	s := newSite(t)
	a, b := s.add("a", sdk.ControlPlane), s.add("b", sdk.Worker)
	window := func(opensIn time.Duration) string {
		opens := time.Now().UTC().Add(opensIn)
		return fmt.Sprintf("%swindow: {start: '%s', end: '%s'}",
			toTwo, opens.Format("15:04"), opens.Add(2*time.Hour).Format("15:04"))
	}
	staged := func(h hostState) bool { return h.request.StageOnly }
	released := func(h hostState) bool { return !h.request.StageOnly }

	s.apply("two", toTwo+"window: {start: '01:00', end: '02:00', timeZone: Mars/Olympus}")
	s.shows("two", "[Held]", `"Mars/Olympus" is unknown`)
	a.awaitPhase(upgrade.Downloading)
	a.enter(upgrade.Staged, 0, "")
	s.shows("two", "a: Staged")
	a.awaitHost("only stages", staged)
	s.apply("two", window(3*time.Hour))
	s.shows("two", "[Held]", "a: Staged", "waiting for the maintenance window, which opens on")
	a.awaitHost("only stages", staged)
	s.apply("two", window(-time.Hour))
	a.awaitHost("may go on", released)

	a.enter(upgrade.Committed, 0, "")
	b.awaitPhase(upgrade.Downloading)
	s.setCondition("a", socket.ReadyCondition, "False", "storage is waiting for its disk")
	b.enter(upgrade.Staged, 0, "")
	s.shows("two", "[Held]",
		"b: waiting for node a, which has the release, to be ready again: storage is waiting for its disk")
	b.awaitHost("only stages", staged)
	s.setCondition("a", socket.ReadyCondition, "True", "ready")
	b.awaitHost("may go on", released)
}

func TestSelectorsAndOverlappingUpgrades(t *testing.T) {
	s := newSite(t)
	a, b := s.add("a", sdk.ControlPlane), s.add("b", sdk.Worker)
	s.register("foreign", sdk.Object{})
	s.apply("canary", toTwo+"nodeSelector: {matchLabels: {name: z}}")
	s.shows("canary", "[Pending]", "no node matches")
	s.apply("canary", toTwo+"nodeSelector: {matchExpressions: [{key: name, operator: In, values: [b]}]}")
	b.awaitPhase(upgrade.Downloading)
	s.apply("all", toTwo)
	s.shows("all", "[Pending]", "waiting for OSUpgrade canary")
	s.wantUntouched(a)
	b.rebootInto(upgrade.Committed, "")
	a.rebootInto(upgrade.Committed, "")
	s.shows("all", "[Succeeded] 2/3", "foreign: Skipped")
	if b.state().attempts != 1 {
		t.Error("a node that had the release was upgraded again")
	}
}

func TestCatalogs(t *testing.T) {
	s := newSite(t)
	a := s.add("a", sdk.ControlPlane)
	releases := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/os/catalog.json" {
			http.NotFound(w, r)
			return
		}
		_, _ = fmt.Fprint(w, `{"images": [{"version": "2.0", "arch": "amd64", "url": "pc"}, `+
			`{"version": "2.0", "board": "gateway", "url": "gateway"}]}`)
	}))
	defer releases.Close()

	s.apply("two", "version: '2.0'\ncatalog: {images: [{version: '1.9', url: 'http://a/b'}, "+
		"{version: '2.0', board: other, url: 'http://a/c'}]}")
	s.shows("two", "[Failed]", `lacks version 2.0 for the board "gateway" on arm64; for that board it has 1.9`)
	s.apply("two", "version: '2.0'\ncatalog: {url: '"+releases.URL+"/gone'}")
	s.shows("two", "[Held]", "cannot read spec.catalog.url: the server answers 404")
	s.apply("two", "version: '2.0'\ncatalog: {url: '"+releases.URL+"/os/catalog.json'}")
	a.awaitHost("has its own release", func(h hostState) bool { return h.request.URL == releases.URL+"/os/gateway" })

	releases.Close()
	s.apply("two", "version: '2.0'\ncatalog: {url: '"+releases.URL+"/os/catalog.json?token=hush'}")
	if s.shows("two", "connection refused"); strings.Contains(s.get("two").Status.Reason, "hush") {
		t.Error("the status has the URL's query")
	}

	a.enter(upgrade.Held, 0, "a Guard objects")
	s.apply("two", "version: '2.0'\ncatalog: {url: '"+releases.URL+"/os/catalog.json'}\n"+
		"window: {start: '01:00', end: '02:00', timeZone: Mars/Olympus}")
	a.awaitPhase(upgrade.Paused)
}

func TestTheRolloutOutlivesTheAPIAndTheHost(t *testing.T) {
	s := newSite(t)
	a, b := s.add("a", sdk.ControlPlane), s.add("b", sdk.Worker)
	a.edit(func(h *hostState) { h.fault = errors.New("the plugin does not run") })
	s.apply("two", toTwo)
	s.shows("two", "[Held]", "a: the plugin does not run")
	a.edit(func(h *hostState) { h.fault = nil })
	a.awaitPhase(upgrade.Downloading)
	s.server.KillAPI()
	a.enter(upgrade.Committed, 0, "")
	s.wantUntouched(b)
	s.server.RestartAPI(t)
	b.rebootInto(upgrade.Committed, "")
	s.shows("two", "[Succeeded] 2/2")
}

func TestTheAPIRefusesBadSpecs(t *testing.T) {
	s := newSite(t)
	for spec, want := range map[string]string{
		"version: '2'":                                                       "either image or catalog",
		toTwo + "catalog: {url: 'http://a/b'}":                               "either image or catalog",
		"version: '2'\ncatalog: {}":                                          "either url or images",
		"version: ''\nimage: {url: 'http://a/b'}":                            "spec.version",
		"version: '2'\nimage: {url: /media/usb/release}":                     "spec.image.url",
		"version: '2'\nimage: {url: 'http://a/b', sha256: abc}":              "spec.image.sha256",
		"version: '2'\nimage: {url: 'http://a/b', signature: '!'}":           "spec.image.signature",
		toTwo + "window: {start: '24:00', end: '01:00'}":                     "spec.window.start",
		toTwo + "window: {start: '22:00', end: '01:00', days: [Sunday]}":     "spec.window.days",
		toTwo + "nodeSelector: {matchExpressions: [{key: a, operator: In}]}": "need values",
		toTwo + "nodeSelector: {site: a}":                                    "nodeSelector.site",
	} {
		if err := s.tryApply("bad", spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", spec, err, want)
		}
	}
}

func TestTheAgentMayDoLittleElse(t *testing.T) {
	s := newSite(t)
	for _, attributes := range []string{
		`"verb": "create", "group": "keelson.dev", "resource": "osupgrades"`,
		`"verb": "patch", "group": "keelson.dev", "resource": "osupgrades"`,
		`"verb": "patch", "resource": "nodes"`,
		`"verb": "get", "resource": "secrets", "namespace": "kube-system"`,
		`"verb": "list", "resource": "pods"`,
		`"verb": "create", "resource": "events", "namespace": "kube-system"`,
	} {
		review := `{"spec": {"user": "system:serviceaccount:kube-system:keelson-agent", ` +
			`"resourceAttributes": {` + attributes + `}}}`
		answer := s.do(http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
		if !strings.Contains(string(answer), `"allowed":false`) {
			t.Errorf("it may: %s", attributes)
		}
	}
}
