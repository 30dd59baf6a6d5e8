package scope

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"keelson.dev/keelson/host/cluster/roles"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

func TestWhatANodeDecidesGivenItsPeers(t *testing.T) {
	old := kube.Stamp{Version: "1.9.0", Config: "a", Images: "i1"}
	next := kube.Stamp{Version: "1.10.0", Config: "b", Images: "i1 i2"}
	node := func(role sdk.Role, ready bool, wants ...request) []peer {
		p := peer{name: "p", duties: roles.Of(role), ready: ready, requests: &requests{Components: map[string]request{}}}
		for _, wanted := range wants {
			p.requests.Components["c"] = wanted
		}
		return []peer{p}
	}
	blocking := func(reason blocker, role sdk.Role, ready bool) []peer {
		peers := node(role, ready, request{Stamp: next})
		peers[0].requests.Blocker = reason
		return peers
	}
	for name, test := range map[string]struct {
		inventory kube.Stamp
		peers     []peer
		part      part
		says      string
	}{
		"a worker is on trial":       {old, blocking(onTrial, sdk.Worker, true), differs, "node p is on trial"},
		"a worker on trial has gone": {old, blocking(onTrial, sdk.Worker, false), applies, ""},
		"a witness upgrades": {
			old, blocking(upgradingKubernetes, sdk.Witness, true), differs, "node p has not finished upgrading Kubernetes",
		},
		"first, with a trial": {
			kube.Stamp{}, blocking(onTrial, sdk.ControlPlane, true), differs, "not installed: node p is on trial",
		},
		"first, with an upgrade": {
			kube.Stamp{}, blocking(upgradingKubernetes, sdk.ControlPlane, true), applies, "",
		},
		"all agree":             {old, node(sdk.ControlPlane, true, request{Stamp: next}), applies, ""},
		"an absent node agreed": {old, node(sdk.ControlPlane, false, request{Stamp: next}), applies, ""},
		"a node is on the old release": {
			old, node(sdk.ControlPlane, true, request{Stamp: old}), differs, "node p has version 1.9.0, not 1.10.0",
		},
		"a node has not spoken": {
			old, []peer{{name: "p", duties: roles.Of(sdk.ControlPlane), ready: true}}, differs, "has not told",
		},
		"a worker has the old images": {
			old, node(sdk.Worker, true, request{Stamp: old}), differs, "the images are not on node p",
		},
		"a witness still imports": {
			old, node(sdk.Witness, true, request{Stamp: next, Lacking: true}), differs, "the images are not on node p",
		},
		"an absent worker": {
			old, node(sdk.Worker, false, request{Stamp: old}), differs, "keelson overrule p",
		},
		"a worker pulls":           {old, node(sdk.Worker, true, request{Stamp: old, Pulls: true}), applies, ""},
		"a worker does not run it": {old, node(sdk.Worker, true), applies, ""},
		"no new image": {
			kube.Stamp{Config: "a", Images: next.Images}, node(sdk.Worker, true, request{Stamp: old}), applies, "",
		},
		"the cluster's is newer": {kube.Stamp{Version: "1.11.0", Config: "c"}, nil, differs, "never replaced"},
		"first, with other settings": {
			kube.Stamp{}, node(sdk.ControlPlane, true, request{Stamp: kube.Stamp{Config: "c", Images: next.Images}}), applies,
			"",
		},
		"first, and a node lacks it": {
			kube.Stamp{}, node(sdk.ControlPlane, true), differs, "not installed: node p does not have it",
		},
		"first, and a node imports": {
			kube.Stamp{}, node(sdk.Worker, true, request{Stamp: next, Lacking: true}), awaits, "its images to be on node p",
		},
		"first, and an importer has gone": {
			kube.Stamp{}, node(sdk.Worker, false, request{Stamp: next, Lacking: true}), applies, "",
		},
	} {
		self := sdk.NodeFacts{Name: "self", Role: sdk.ControlPlane}
		m := membership{self: self, holder: "self", term: context.Background(), peers: test.peers}
		s := m.decide("c", position{Stamp: next}, kube.Summary{Stamp: test.inventory})
		said := s.status.Message + strings.Join(s.status.Warnings, "")
		if s.part != test.part || !strings.Contains(said, test.says) {
			t.Errorf("%s: part %d, saying %q", name, s.part, said)
		}
	}
}

func TestStampIgnoresLocalKeysAndSpeltOutDefaults(t *testing.T) {
	stamp := func(table string) kube.Stamp {
		t.Helper()
		schema := `{"properties": {"disk": {"x-local": true}, "replicas": {"default":2}}}`
		digest, err := definition{Table: json.RawMessage(table), Schema: json.RawMessage(schema)}.digest()
		if err != nil {
			t.Fatal(err)
		}
		return digest.Stamp
	}
	if stamp(`{}`) != stamp(`{"disk":"/a","replicas":2}`) || stamp(`{}`) == stamp(`{"replicas":3}`) {
		t.Error("the stamp follows the wrong keys")
	}
}
