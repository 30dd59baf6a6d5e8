package failover

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/netip"
	"reflect"
	"slices"

	"keelson.dev/keelson/plugins/failover/fence"
	"keelson.dev/keelson/plugins/failover/protocol"
	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

// member keeps this node's entry and the daemon's settings up to date.
type member struct {
	config config
	role   sdk.Role
}

// view is what member goes by.
type view struct {
	self  sdk.NodeFacts
	nodes []node
	// key is empty until there is one.
	key     protocol.Key
	report  fence.Report
	onTrial bool
}

func look(ctx context.Context, host *sdk.Host) (v view, err error) {
	if v.self, err = host.Facts.Node(ctx); err != nil {
		return v, err
	}
	if v.key, err = ownKey(ctx, host, v.self.Name); err != nil {
		return v, err
	}
	if v.report, err = store.ReadJSON[fence.Report](ctx, host, fence.ReportFile); err != nil {
		return v, err
	}
	if v.onTrial, err = sdk.OnTrial(ctx, host.Facts); err != nil {
		return v, err
	}
	// Unlike a list, this does not wake a lone node for each change of its own Node.
	if members, err := host.Facts.Cluster(ctx); err != nil || (len(members) < 2 && v.key == "") {
		return v, err
	}
	v.nodes, err = listNodes(ctx, host)
	return v, err
}

// hasVoters says whether the cluster could outlive the loss of any one node.
func (v view) hasVoters() bool {
	return len(slices.DeleteFunc(slices.Clone(v.nodes), func(n node) bool { return !n.votes() })) >= protocol.MinVoters
}

func (v view) entry() entry {
	return entry{Key: v.key, Address: netip.AddrPortFrom(v.self.Address, fence.Port), Promise: v.report.Memory.Promise}
}

// settings is zero if the daemon is not to run.
func (m member) settings(v view) (s fence.Settings) {
	if !v.hasVoters() {
		return s
	}
	s.Node, s.Roster.OnTrial = v.self.Name, v.onTrial
	for _, n := range v.nodes {
		if n.name == v.self.Name {
			s.Roster.Members = append(s.Roster.Members, protocol.Member{Key: v.key, Voter: n.votes()})
		} else if n.Key != "" {
			s.Roster.Members = append(s.Roster.Members, protocol.Member{
				Key: n.Key, Address: n.address, Voter: n.votes(), Promise: n.Binding(),
				Stage: n.Stage, StageBoot: n.StageBoot,
			})
		}
	}
	// A node that fell back could not lift its own taint.
	if m.role != sdk.Witness && m.config.Watchdog != noWatchdog && !v.onTrial {
		s.Roster.PromiseIn, s.Watchdog = v.self.BootID, m.config.Watchdog
	}
	return s
}

func (m member) repairs(ctx context.Context, host *sdk.Host, v view) (repairs []addonkit.Repair) {
	if v.hasVoters() && v.key == "" {
		return []addonkit.Repair{{Problem: "this node has no key", Fix: func(context.Context) error { return newKey(host) }}}
	}
	wanted := m.settings(v)
	if found, err := store.ReadJSON[fence.Settings](ctx, host, fence.SettingsFile); err != nil ||
		!reflect.DeepEqual(found, wanted) {
		repairs = append(repairs, addonkit.Repair{
			Problem: "the daemon does not have the cluster's revision " + digest(wanted),
			Fix:     func(context.Context) error { return writeSettings(host, wanted) },
		})
	}
	var text []byte
	if v.hasVoters() {
		text, _ = json.Marshal(v.entry()) // it is plain data
	}
	for _, n := range v.nodes {
		if n.name == v.self.Name && n.published() != string(text) {
			repairs = append(repairs, addonkit.PatchRepair(host, n.Ref(), entryPatch(string(text)),
				"the Node does not have revision %s of its entry", digest(string(text))))
		}
	}
	return repairs
}

// digest tells one state from the next, so that the host does not take a series of changes for a failure.
func digest[T any](value T) string {
	text, _ := json.Marshal(value) // it is plain data
	return sdk.Fingerprint(text)[:12]
}

func newKey(host *sdk.Host) error {
	if err := fence.Forget(host.Root); err != nil {
		return err
	}
	seed := make([]byte, ed25519.SeedSize)
	_, _ = rand.Read(seed) // it never fails
	return host.WriteFile(fence.KeyFile, seed, 0o600)
}

func writeSettings(host *sdk.Host, settings fence.Settings) error {
	if len(settings.Roster.Members) == 0 {
		return durable.Remove(host.Path(fence.SettingsFile))
	}
	return store.WriteJSON(host, fence.SettingsFile, settings)
}

// entryPatch removes the entry if text is empty.
func entryPatch(text string) sdk.Object {
	annotations := sdk.Object{annotation: nil}
	if text != "" {
		annotations[annotation] = text
	}
	return sdk.Object{"metadata": sdk.Object{"annotations": annotations}}
}

func (m member) apply(ctx context.Context, host *sdk.Host) error {
	find := func(ctx context.Context, host *sdk.Host) ([]addonkit.Repair, error) {
		v, err := look(ctx, host)
		if err != nil {
			return nil, err
		}
		return m.repairs(ctx, host, v), nil
	}
	// A new key takes a second round.
	if err := addonkit.FixAll(ctx, host, find); err != nil {
		return err
	}
	return addonkit.FixAll(ctx, host, find)
}

func (m member) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	v, err := look(ctx, host)
	if err != nil {
		return sdk.Status{}, fmt.Errorf("read the cluster's nodes: %w", err)
	}
	status := addonkit.Drift(m.repairs(ctx, host, v))
	status.Warnings = m.warnings(v)
	return status.WithOutput(sdk.OutputDetail, m.detail(v)).
		WithOutput("revision", digest(m.settings(v))+digest(v.entry())), nil
}

func withdraw(ctx context.Context, host *sdk.Host, removal sdk.Removal) (sdk.Status, error) {
	own, err := host.OwnNode(ctx)
	if err != nil || removal.DryRun || readNode(own).published() == "" {
		return sdk.Ready(), sdk.IgnoreNotFound(err)
	}
	return sdk.Ready(), host.MergePatch(ctx, own.Ref(), entryPatch(""))
}
