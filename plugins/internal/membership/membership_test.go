package membership

import (
	"context"
	"net/netip"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
)

// fixedEngine has a given state, and says so if it is asked for the next step.
type fixedEngine struct {
	Engine
	state State
}

func (e fixedEngine) State(context.Context, *sdk.Host) (State, error) { return e.state, nil }

func (fixedEngine) Plan(context.Context, *sdk.Host) (plan.Step, error) {
	return plan.Await("the engine's step"), nil
}

func TestAConfigThatContradictsTheDiskNeverReachesTheEngine(t *testing.T) {
	peers := []netip.Addr{loopback()}
	for name, c := range map[string]struct {
		role  sdk.Role
		state State
		want  string
	}{
		"a blank node":               {sdk.Worker, State{}, "the engine's step"},
		"a server made a witness":    {sdk.Witness, State{Kind: Server, Peers: peers}, "the engine's step"},
		"a worker made a server":     {sdk.ControlPlane, State{Kind: Worker}, "a worker's state"},
		"a server made a worker":     {sdk.Worker, State{Kind: Server}, "a control plane's state"},
		"a worker invited elsewhere": {sdk.Worker, State{Kind: Worker, OtherCluster: true}, "another cluster"},
		"a member invited elsewhere": {sdk.Worker, State{Kind: Server, Peers: peers, OtherCluster: true}, "another cluster"},
		"a server that is leaving":   {sdk.Worker, State{Kind: Server, LeavesFirst: true}, "the engine's step"},
	} {
		l := &Lifecycle{Engine: fixedEngine{state: c.state}, StateFile: sdk.StateDir + "/e/membership.json"}
		l.Board.Node.Role = c.role
		step, err := l.nextStep(t.Context(), memhost.New(t.TempDir()).Host())
		if err != nil || !strings.Contains(step.Status.Message, c.want) {
			t.Errorf("%s: want %q, got %q (%v)", name, c.want, step.Status.Message, err)
		}
	}
}
