package scope

import (
	"encoding/json"
	"testing"

	"keelson.dev/keelson/host/cluster/roles"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
)

func TestASecretCannotBeGuessedFromAStamp(t *testing.T) {
	newCluster := func() *Coordinator { return &Coordinator{api: memhost.New(t.TempDir()).Kube} }
	stamp := func(c *Coordinator, role sdk.Role, inTable, inObject string) kube.Stamp {
		t.Helper()
		digest, err := definition{
			Table:  json.RawMessage(`{"password":"` + inTable + `"}`),
			Schema: json.RawMessage(`{"properties": {"password": {"writeOnly": true}}}`),
			Component: sdk.Component{Objects: []sdk.Object{
				{"apiVersion": "v1", "kind": "Secret", "stringData": sdk.Object{"password": inObject}},
			}},
		}.digest()
		if err != nil {
			t.Fatal(err)
		}
		stamp, err := c.sign(t.Context(), digest, roles.Of(role))
		if err != nil {
			t.Fatal(err)
		}
		return stamp
	}
	site := newCluster()
	inventory := stamp(site, sdk.ControlPlane, "a", "b")
	if stamp(newCluster(), sdk.ControlPlane, "a", "b") == inventory {
		t.Error("a right guess can be told without the cluster's key")
	}
	onWorker := stamp(site, sdk.Worker, "a", "b")
	if stamp(site, sdk.Worker, "x", "y") != onWorker {
		t.Error("what a worker publishes depends on the secrets")
	}
	if stamp(site, sdk.ControlPlane, "a", "b") != inventory ||
		stamp(site, sdk.ControlPlane, "x", "b") == inventory || stamp(site, sdk.ControlPlane, "a", "x") == inventory {
		t.Error("control planes cannot tell whether their secrets differ")
	}
	worker := membership{self: sdk.NodeFacts{Name: "x", Role: sdk.Worker}}
	if s := worker.decide("c", position{Stamp: onWorker}, kube.Summary{Stamp: inventory}); s.part != follows {
		t.Errorf("a worker does not follow: %+v", s.status)
	}
}
