package membership

import (
	"context"
	"io"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/recovery"
	"keelson.dev/keelson/plugins/internal/snapshots"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// blankEngine notes the snapshot that it is given.
type blankEngine struct {
	fixedEngine
	Starter
	staged string
}

func (e *blankEngine) StageRestore(_ context.Context, _ *sdk.Host, snapshot io.Reader) error {
	content, err := io.ReadAll(snapshot)
	e.staged = string(content)
	return err
}

func (*blankEngine) PlanStandalone(*sdk.Host) plan.Step {
	return plan.Report(sdk.Waiting("a new cluster"))
}

// offered has the node plan as the others take turns, until it says what is wanted.
func (n *blankNode) offered(offer recovery.Offer, want string, others ...*blankNode) (plan.Step, *blankEngine) {
	n.t.Helper()
	engine := &blankEngine{}
	n.Engine, n.Snapshots, n.StagedDir = engine, &snapshots.Snapshotter{}, "/staged"
	n.Board.Node.Role = sdk.ControlPlane
	must(n.t, n.host.WriteFile("/snapshot", []byte("state"), 0o600))
	for key, value := range offer.Ready().Outputs {
		n.host.Facts.(*memhost.Facts).SetOutput(recovery.Restore, key, value)
	}
	var step plan.Step
	for range 20 {
		var err error
		step, err = n.PlanFoundOrJoin(n.t.Context(), n.host, engine, Past{})
		if must(n.t, err); strings.Contains(step.Status.Message, want) {
			return step, engine
		}
		for _, other := range others {
			other.planOnce()
		}
	}
	n.t.Fatalf("want %q, but the node says %q", want, step.Status.Message)
	return step, engine
}

func founderOf(t *testing.T, planned string) (*blankNode, map[string]*blankNode) {
	site := blankSite(t, planned)
	site["a"].Board.Cluster.Endpoint = site["a"].remote.endpoint
	return site["a"], site
}

const restoresItsBackup = "this node restores its backup"

func TestALoneNodeRestoresWhereItWouldFound(t *testing.T) {
	a := blankSite(t, "a=control-plane")["a"]
	a.Site = bootstrap.Site{}
	a.offered(recovery.Offer{}, "a new cluster")
	a.offered(recovery.Offer{Snapshot: "/snapshot", Members: 3}, "any of them may have newer data")

	a.Site.Required = true
	step, engine := a.offered(recovery.Offer{Snapshot: "/snapshot", Members: 1}, restoresItsBackup)
	must(t, step.Do())
	change, err := a.Pending(t.Context(), a.host)
	if must(t, err); engine.staged != "state" || !change.Restore || a.isBlank(t.Context(), a.host) {
		t.Errorf("it has staged %q, and recorded %+v", engine.staged, change)
	}
}

func TestASiteIsRestoredOnlyOnceEveryMemberIsBlank(t *testing.T) {
	a, site := founderOf(t, "a=control-plane b=control-plane w=witness")
	offer := recovery.Offer{Snapshot: "/snapshot", Members: 3}
	a.offered(offer, "confirmation from b that", site["w"])
	a.offered(offer, restoresItsBackup, site["b"], site["w"])
	// It had grown beyond its plan, so not everyone has been asked.
	a.offered(recovery.Offer{Snapshot: "/snapshot", Members: 5}, "any of them may have newer data", site["b"], site["w"])

	b := site["b"]
	b.Board.Cluster.Endpoint = a.Board.Cluster.Endpoint
	b.offered(offer, "the cluster to answer")
}

func TestWorkersNeedNotBeBlankForARestore(t *testing.T) {
	a, _ := founderOf(t, "a=control-plane x=worker")
	a.offered(recovery.Offer{}, "confirmation from x that")
	a.offered(recovery.Offer{Snapshot: "/snapshot", Members: 1}, restoresItsBackup)
}

func TestANodeThatHasRunPodsIsNotBlank(t *testing.T) {
	host := memhost.New(t.TempDir()).Host()
	l := &Lifecycle{Changer: &nodestate.Changer{Disk: nodestate.Disk{Engine: "e"}}, Engine: fixedEngine{}}
	before := l.isBlank(t.Context(), host)
	must(t, l.MarkInUse(t.Context(), host))
	if after := l.isBlank(t.Context(), host); !before || after {
		t.Errorf("it is blank before: %t, and after: %t", before, after)
	}
}

type startingEngine struct{ fixedEngine }

func (startingEngine) Plan(context.Context, *sdk.Host) (plan.Step, error) {
	return plan.Report(sdk.Waiting("its start")), nil
}

func TestABlankNodeWaitsForABackupPluginThatHasNotAnswered(t *testing.T) {
	type faults = map[string]string
	broken := faults{wellknown.PluginNode(recovery.Plugin): "keep must be at least 1"}
	for name, c := range map[string]struct {
		faults faults
		offer  *recovery.Offer
		inUse  bool
		want   string
	}{
		"no plugin":             {want: "its start"},
		"an excluded plugin":    {faults: broken, want: "may have a backup: keep must be at least 1"},
		"an excluded component": {faults: faults{recovery.Restore: "a cycle"}, want: "may have a backup: a cycle"},
		"a slow best-effort":    {faults: faults{recovery.Restore: ""}, want: "the search for a backup"},
		"undecided": {
			faults: faults{recovery.Restore: ""}, offer: &recovery.Offer{Undecided: true}, want: "the search for a backup",
		},
		"no backup":        {faults: faults{recovery.Restore: ""}, offer: &recovery.Offer{}, want: "its start"},
		"a node with pods": {faults: broken, inUse: true, want: "its start"},
	} {
		host := memhost.New(t.TempDir()).Host()
		l := &Lifecycle{Changer: &nodestate.Changer{Disk: nodestate.Disk{Engine: "e"}}, Engine: startingEngine{}}
		l.StateFile = "/state.json"
		for node, fault := range c.faults {
			host.Facts.(*memhost.Facts).SetOutput(wellknown.Faults, node, fault)
		}
		if c.offer != nil {
			for key, value := range c.offer.Ready().Outputs {
				host.Facts.(*memhost.Facts).SetOutput(recovery.Restore, key, value)
			}
		}
		if c.inUse {
			must(t, l.MarkInUse(t.Context(), host))
		}
		step, err := l.nextStep(t.Context(), host)
		if must(t, err); !strings.Contains(step.Status.Message, c.want) {
			t.Errorf("%s: the node says %q, want %q", name, step.Status.Message, c.want)
		}
	}
}
