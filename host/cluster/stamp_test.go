package cluster

import (
	"encoding/json"
	"testing"

	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
)

func TestASecretCannotBeGuessedFromAStamp(t *testing.T) {
	newCluster := func() *Coordinator { return &Coordinator{api: memhost.New(t.TempDir()).Kube} }
	stamp := func(c *Coordinator, role sdk.Role, inTable, inObject string) kube.Stamp {
		t.Helper()
		digest, err := Definition{
			Table:  json.RawMessage(`{"password":"` + inTable + `"}`),
			Schema: json.RawMessage(`{"properties": {"password": {"writeOnly": true}}}`),
			Component: sdk.Component{Objects: []sdk.Object{
				{"apiVersion": "v1", "kind": "Secret", "stringData": sdk.Object{"password": inObject}},
			}},
		}.Digest()
		if err != nil {
			t.Fatal(err)
		}
		stamp, err := c.Stamp(t.Context(), digest, role)
		if err != nil {
			t.Fatal(err)
		}
		return stamp
	}
	site := newCluster()
	record := stamp(site, sdk.ControlPlane, "a", "b")
	if stamp(newCluster(), sdk.ControlPlane, "a", "b") == record {
		t.Error("a right guess can be told without the cluster's key")
	}
	onWorker := stamp(site, sdk.Worker, "a", "b")
	if stamp(site, sdk.Worker, "x", "y") != onWorker {
		t.Error("what a worker publishes depends on the secrets")
	}
	if stamp(site, sdk.ControlPlane, "a", "b") != record ||
		stamp(site, sdk.ControlPlane, "x", "b") == record || stamp(site, sdk.ControlPlane, "a", "x") == record {
		t.Error("control planes cannot tell whether their secrets differ")
	}
	worker := roll{self: sdk.NodeFacts{Name: "x", Role: sdk.Worker}}
	if s := worker.standing("c", Claim{Stamp: onWorker}, kube.Record{Stamp: record}); s.Part != Follows {
		t.Errorf("a worker does not follow: %+v", s.Status)
	}
}
