package failover

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/failover/fence"
	"keelson.dev/keelson/plugins/failover/protocol"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/controlplane"
)

const daemonName, takeoverName = name + "-daemon", name + "-takeover"

// site is a control plane, with the Nodes of its cluster.
type site struct {
	*plugintest.Device
	t       *testing.T
	self    sdk.NodeFacts
	members []sdk.Member
}

// newSite has this node and the given control planes. Each has the boot and the key of its name, and a promise.
func newSite(t *testing.T, table string, others ...string) *site {
	s := &site{Device: plugintest.New(t, New()), t: t}
	s.Board.Cluster.Endpoint = "192.0.2.9:6443"
	s.Describe(table)
	s.self, _ = s.Facts.Node(t.Context())
	s.add(s.self.Name, s.self.BootID, "")
	for _, other := range others {
		s.add(other, other, s.encode(entry{Key: keyOf(other), Promise: &protocol.Promise{ID: promiseOf(other)}}))
	}
	return s
}

func keyOf(node string) protocol.Key { return protocol.Key(node + "/key") }

func promiseOf(node string) protocol.PromiseID { return protocol.PromiseID{Boot: node, Serial: 1} }

func (s *site) add(name, boot, published string) {
	object := sdk.Object{"apiVersion": "v1", "kind": "Node"}
	object.Set(name, "metadata", "name")
	object.Set("", "metadata", "labels", controlplane.NodeLabel)
	object.Merge(entryPatch(published))
	object.Set(boot, "status", "nodeInfo", "bootID")
	object.Set([]any{map[string]any{"type": "Ready", "status": "True"}}, "status", "conditions")
	s.Kube.Put(object)
	s.members = append(s.members, sdk.Member{Name: name})
	s.Facts.SetMembers(s.members...)
}

func (s *site) encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		s.t.Fatal(err)
	}
	return string(text)
}

func (s *site) node(name string) node { return readNode(s.Kube.Object(sdk.NodeRef(name))) }

func (s *site) settings() (settings fence.Settings) {
	if err := json.Unmarshal([]byte(s.ReadFile(fence.SettingsFile)), &settings); err != nil {
		s.t.Fatal(err)
	}
	return settings
}

func TestALoneNodeHasNoComponents(t *testing.T) {
	if names := plugintest.Start(t, New(), "").Names(); len(names) > 0 {
		t.Errorf("it has %q", names)
	}
}

func TestTheDaemonRunsOnlyWithThreeVoters(t *testing.T) {
	s := newSite(t, "", "b")
	if writes := s.Converge(name); len(writes) > 0 {
		t.Errorf("with two voters, it writes %q", writes)
	}
	s.add("w", "w", "")
	s.Kube.Edit(sdk.NodeRef("w"), func(o sdk.Object) {
		o.Set(map[string]any{sdk.RoleLabel: "witness"}, "metadata", "labels")
	})
	if writes := s.Converge(name); len(writes) > 0 {
		t.Errorf("a label that a worker can set makes a voter: %q", writes)
	}
	s.Kube.Edit(sdk.NodeRef("w"), func(o sdk.Object) { o.Set("true", "metadata", "labels", etcdLabel) })
	s.Converge(name)
	s.Converge(daemonName)
	key, err := os.Stat(s.Path(fence.KeyFile))
	if err != nil || key.Mode() != 0o600 || !s.Services.Running(service) || s.node(s.self.Name).Key == "" {
		t.Fatalf("the key is %v (%v), and the entry %q", key, err, s.node(s.self.Name).published())
	}
	s.Kube.Drop(sdk.NodeRef("w"))
	s.Converge(name)
	s.Converge(daemonName)
	_, err = os.Stat(s.Path(fence.SettingsFile))
	if s.Services.Running(service) || !errors.Is(err, fs.ErrNotExist) || s.node(s.self.Name).published() != "" {
		t.Error("something is left in a cluster that has shrunk")
	}
}

func TestWhoMayPromise(t *testing.T) {
	for why, c := range map[string]struct {
		table        string
		role         sdk.Role
		onTrial, may bool
	}{
		"a control plane": {role: sdk.ControlPlane, may: true},
		"a worker":        {role: sdk.Worker, may: true},
		"a witness":       {role: sdk.Witness},
		"on trial":        {role: sdk.Worker, onTrial: true},
		"none":            {role: sdk.Worker, table: `watchdog = "none"`},
	} {
		s := newSite(t, "", "b", "c")
		if s.Board.Node.Role = c.role; c.onTrial {
			s.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "true")
		}
		s.Describe(c.table)
		s.Converge(name)
		if roster := s.settings().Roster; (roster.PromiseIn == s.self.BootID) != c.may || roster.OnTrial != c.onTrial {
			t.Errorf("%s: the roster is %+v", why, roster)
		}
	}
}

func TestTheDaemonLearnsWhichBootWasTakenOver(t *testing.T) {
	s := newSite(t, "", "b", "c")
	s.Kube.Edit(sdk.NodeRef("b"), func(o sdk.Object) {
		o.Set([]any{sdk.Object{"key": markTaint, "value": taintPrefix + "earlier"}}, "spec", "taints")
	})
	s.Converge(name)
	if members := s.settings().Roster.Members; !slices.ContainsFunc(members, func(m protocol.Member) bool {
		return m.Key == keyOf("b") && m.Stage == protocol.Marked && m.StageBoot == "earlier"
	}) {
		t.Errorf("the members are %+v", members)
	}
}

func TestThePromiseIsPublishedAndAMissingWatchdogIsExplained(t *testing.T) {
	s := newSite(t, "", "b", "c")
	s.Converge(name)
	s.Check(name)
	promise := &protocol.Promise{ID: protocol.PromiseID{Boot: s.self.BootID, Serial: 1}}
	s.WriteFile(fence.ReportFile, s.encode(fence.Report{Memory: protocol.Memory{Promise: promise}}))
	if !s.CheckIsDue(name) {
		t.Error("the report is not watched")
	}
	if s.Converge(name); s.node(s.self.Name).Binding() == nil {
		t.Error("the promise is not published")
	}
	s.WriteFile(fence.ReportFile, s.encode(fence.Report{Problem: "it is busy"}))
	s.Converge(name)
	warnings := strings.Join(s.Check(name).Warnings, "\n")
	if s.node(s.self.Name).Promise != nil || !strings.Contains(warnings, "(it is busy), so if it dies") {
		t.Errorf("the entry is %s, and the warnings are %q", s.node(s.self.Name).published(), warnings)
	}
}

func TestAVoterThatHasLostItsWaiversTakesANewKey(t *testing.T) {
	s := newSite(t, "", "b", "c")
	s.Converge(name)
	before := s.node(s.self.Name).Key
	s.WriteFile(sdk.StateDir+"/failover/waivers.json", "\x00\x00")
	if s.Converge(name); s.node(s.self.Name).Key == before {
		t.Error("it may testify against a promise that it has waived")
	}
}

func TestANodeCannotPublishAnothersKey(t *testing.T) {
	s := newSite(t, "", "b", "c")
	s.add("x", "x", s.node("b").published())
	if s.Converge(name); len(s.settings().Roster.Members) != 3 {
		t.Errorf("the roster is %+v", s.settings().Roster)
	}
}

func TestTheWatchdogMustBeOne(t *testing.T) {
	for _, value := range []string{
		"/dev/sda", "/dev/watchdog", "watchdog0", "/dev/watchdog0 ", "None", "/dev/watchdog/../sda",
	} {
		_, err := plugintest.New(t, New()).TryDescribe(`watchdog = "` + value + `"`)
		if err == nil || !strings.Contains(err.Error(), "such as /dev/watchdog1") {
			t.Errorf("%q: %v", value, err)
		}
	}
}
