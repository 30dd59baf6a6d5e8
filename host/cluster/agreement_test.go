package cluster

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

func TestStanding(t *testing.T) {
	old, next := kube.Stamp{Version: "1.9.0", Config: "a", Images: "i1"}, kube.Stamp{Version: "1.10.0", Config: "b", Images: "i1 i2"}
	node := func(role sdk.Role, ready bool, wishes ...Wish) []peer {
		p := peer{name: "p", role: role, ready: ready, wishes: &Wishes{Components: map[string]Wish{}}}
		for _, wish := range wishes {
			p.wishes.Components["c"] = wish
		}
		return []peer{p}
	}
	holding := func(hold Hold, role sdk.Role, ready bool) []peer {
		peers := node(role, ready, Wish{Stamp: next})
		peers[0].wishes.Hold = hold
		return peers
	}
	for name, test := range map[string]struct {
		record kube.Stamp
		peers  []peer
		part   Part
		says   string
	}{
		"a worker is on trial":            {old, holding(OnTrial, sdk.Worker, true), Differs, "node p is on trial"},
		"a worker on trial has gone":      {old, holding(OnTrial, sdk.Worker, false), Applies, ""},
		"a witness upgrades":              {old, holding(UpgradingKubernetes, sdk.Witness, true), Differs, "node p has not finished upgrading Kubernetes"},
		"first, with a trial":             {kube.Stamp{}, holding(OnTrial, sdk.ControlPlane, true), Differs, "not installed: node p is on trial"},
		"first, with an upgrade":          {kube.Stamp{}, holding(UpgradingKubernetes, sdk.ControlPlane, true), Applies, ""},
		"all agree":                       {old, node(sdk.ControlPlane, true, Wish{Stamp: next}), Applies, ""},
		"an absent node agreed":           {old, node(sdk.ControlPlane, false, Wish{Stamp: next}), Applies, ""},
		"a node is on the old release":    {old, node(sdk.ControlPlane, true, Wish{Stamp: old}), Differs, "node p has version 1.9.0, not 1.10.0"},
		"a node has not spoken":           {old, []peer{{name: "p", role: sdk.ControlPlane, ready: true}}, Differs, "has not told"},
		"a worker has the old images":     {old, node(sdk.Worker, true, Wish{Stamp: old}), Differs, "the images are not on node p"},
		"a witness still imports":         {old, node(sdk.Witness, true, Wish{Stamp: next, Lacking: true}), Differs, "the images are not on node p"},
		"an absent worker":                {old, node(sdk.Worker, false, Wish{Stamp: old}), Differs, "keelson overrule p"},
		"a worker pulls":                  {old, node(sdk.Worker, true, Wish{Stamp: old, Pulls: true}), Applies, ""},
		"a worker does not run it":        {old, node(sdk.Worker, true), Applies, ""},
		"no new image":                    {kube.Stamp{Config: "a", Images: next.Images}, node(sdk.Worker, true, Wish{Stamp: old}), Applies, ""},
		"the cluster's is newer":          {kube.Stamp{Version: "1.11.0", Config: "c"}, nil, Differs, "never replaced"},
		"first, with other settings":      {kube.Stamp{}, node(sdk.ControlPlane, true, Wish{Stamp: kube.Stamp{Config: "c", Images: next.Images}}), Applies, ""},
		"first, and a node lacks it":      {kube.Stamp{}, node(sdk.ControlPlane, true), Differs, "not installed: node p does not have it"},
		"first, and a node imports":       {kube.Stamp{}, node(sdk.Worker, true, Wish{Stamp: next, Lacking: true}), Awaits, "its images to be on node p"},
		"first, and an importer has gone": {kube.Stamp{}, node(sdk.Worker, false, Wish{Stamp: next, Lacking: true}), Applies, ""},
	} {
		r := roll{self: sdk.NodeFacts{Name: "self", Role: sdk.ControlPlane}, holder: "self", term: context.Background(), peers: test.peers}
		s := r.standing("c", Claim{Stamp: next}, kube.Record{Stamp: test.record})
		if said := s.Status.Message + strings.Join(s.Status.Warnings, ""); s.Part != test.part || !strings.Contains(said, test.says) {
			t.Errorf("%s: part %d, saying %q", name, s.Part, said)
		}
	}
}

func TestStampIgnoresLocalKeysAndSpeltOutDefaults(t *testing.T) {
	stamp := func(table string) kube.Stamp {
		t.Helper()
		schema := `{"properties": {"disk": {"x-local": true}, "replicas": {"default":2}}}`
		digest, err := Definition{Table: json.RawMessage(table), Schema: json.RawMessage(schema)}.Digest()
		if err != nil {
			t.Fatal(err)
		}
		return digest.Stamp
	}
	if stamp(`{}`) != stamp(`{"disk":"/a","replicas":2}`) || stamp(`{}`) == stamp(`{"replicas":3}`) {
		t.Error("the stamp follows the wrong keys")
	}
}
