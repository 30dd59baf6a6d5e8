package daemon_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/host/cluster/disruption"
	"keelson.dev/keelson/host/hosttest/misbehave"
	"keelson.dev/keelson/host/operator/cli"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

func claimRef() sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: "default", Name: "cache"}
}

func claimant(class string) []sdk.Component {
	if class == "" {
		return nil
	}
	claim := objectAt(claimRef(), sdk.Object{"spec": sdk.Object{
		"storageClassName": class, "accessModes": []string{"ReadWriteOnce"},
		"resources": sdk.Object{"requests": sdk.Object{"storage": "1Gi"}},
	}})
	return []sdk.Component{{Name: "app", Scope: sdk.ClusterScope, Objects: []sdk.Object{claim}}}
}

// getsThrough repeats a drain, which is refused in the moments when the last one is being undone.
func (m member) getsThrough(command string) {
	m.Helper()
	m.eventually(command+" gets through", func() bool {
		_, exit := m.keelson(strings.Fields(command)...)
		return exit == 0
	})
}

// bootRelease starts a trial, under a kubelet that reports the new boot.
func (s *site) bootRelease(m member, version, tables string) {
	m.halt()
	m.raise("trial")
	m.write(upgrade.ReleaseFile, fmt.Sprintf(`{"version": %q}`, version))
	m.set(tables)
	m.boot()
	info := sdk.Object{"bootID": fmt.Sprint("boot ", m.boots)}
	s.patch(nodeRef(m.name), "status", sdk.Object{"status": sdk.Object{"nodeInfo": info}})
}

func (m member) commit() {
	m.Helper()
	m.eventuallySays("judge", "Ready:true")
	m.lower("trial")
}

func (s *site) awaitCondition(m member, field, want string) {
	s.Helper()
	m.eventually("the Node's condition has "+want, func() bool {
		return strings.HasPrefix(s.get(nodeRef(m.name)).Condition(socket.ReadyCondition).String(field), want)
	})
}

func TestAMisspeltStorageClassKeepsOutNoRelease(t *testing.T) {
	for title, keptNothing := range map[string]bool{"from this release": false, "from one with no baseline": true} {
		t.Run(title, func(t *testing.T) {
			s := newSite(t)
			a := s.add("a", sdk.ControlPlane, oldAddons)
			a.expect("wait", 0)
			try := func(version, class string) {
				s.bootRelease(a, version, fmt.Sprintf("%s\nclass = %q", oldAddons, class))
			}
			try("2.0", "lonhgorn")
			a.commit()
			a.eventuallySays("judge", "Ready:false", "there is no StorageClass lonhgorn")
			s.awaitCondition(a, "message", "app is waiting for PersistentVolumeClaim")
			if a.halt(); keptNothing {
				for _, name := range []string{"baseline.json", "baseline.json_spare"} {
					a.must(os.Remove(a.path(sdk.StateDir + "/state/host/" + name)))
				}
			}

			// What a release breaks counts, beside what it found broken.
			a.raise("one-down")
			try("2.1", "lonhgorn")
			a.eventuallySays("judge", "Ready:false Reason:one is waiting for its pods")
			a.lower("one-down")
			a.eventuallySays("judge", "Ready:true")

			try("2.2", "longhorn")
			a.eventuallySays("why app", "there is no StorageClass lonhgorn")
			s.patch(claimRef(), "", sdk.Object{"metadata": sdk.Object{"finalizers": nil}}) // as its controller would
			a.commit()
			a.eventually("the claim is mended", func() bool {
				return s.get(claimRef()).String("spec", "storageClassName") == "longhorn"
			})
		})
	}
}

func TestWhatADrainBringsDownStillCounts(t *testing.T) {
	s := newSite(t)
	a := s.add("a", sdk.ControlPlane, oldAddons)
	a.expect("wait", 0)
	a.expect("upgrade-site", 0)
	a.raise("one-down")
	a.eventuallySays("why one", "waiting for its pods")
	s.bootRelease(a, "2.0", newAddons)
	a.eventuallySays("judge", "Ready:false Reason:one is waiting for its pods")
}

func TestAnOperatorsRebootSavesTheBaselineFirst(t *testing.T) {
	s := newSite(t)
	a := s.add("a", sdk.ControlPlane, oldAddons)
	a.expect("wait", 0)
	a.expect("reboot --reason update", 0, "rebooting")
	a.halt()
	saved, err := os.ReadFile(a.path(sdk.StateDir + "/state/host/baseline.json"))
	if err != nil || len(saved) == 0 {
		t.Errorf("the next release's trial has no baseline: %v", err)
	}
}

func TestAnAddonThatIsBrokenLetsTheOneThatFixesItUpgrade(t *testing.T) {
	s := newSite(t)
	a := s.add("a", sdk.ControlPlane, oldAddons)
	a.expect("wait", 0)
	a.raise("one-down")
	a.eventuallySays("why", "one is waiting for its pods")
	s.bootRelease(a, "2.0", newAddons)
	a.commit()
	a.eventually("all are upgraded", func() bool { return s.addonVersions("one", "other") == "1.2.0,1.2.0" })
}

func TestTheLockLetsAFixedReleaseRoundTheCluster(t *testing.T) {
	s := newSite(t)
	a, b := s.add("a", sdk.ControlPlane, oldAddons), s.add("b", sdk.ControlPlane, oldAddons)
	a.expect("wait", 0)
	b.expect("wait", 0)
	entry := func(node string) string { return s.get(disruption.EmptyLock().Ref()).String("data", node) }
	a.raise("one-down")
	a.eventuallySays("why", "one is waiting for its pods")

	// Node b commits a release whose upgrade of Kubernetes fails.
	b.expect("upgrade-site", 0)
	b.halt()
	b.raise("old-kubernetes")
	s.bootRelease(b, "2.0", oldAddons)
	b.commit()
	b.eventually("it says that it is stuck", func() bool { return strings.HasSuffix(entry("b"), "stays broken") })
	a.expect("upgrade-site", cli.ExitFailure, "node b is down on purpose")
	a.expect("reboot --reason kernel", cli.ExitFailure, "node b is down on purpose")

	// Another release passes. Node a is no worse for it, and so blocks nobody.
	a.getsThrough("upgrade-to 2.1")
	b.eventuallySays("upgrade-to 2.1", "node a is down on purpose")
	s.bootRelease(a, "2.1", oldAddons)
	a.commit()
	s.awaitCondition(a, "reason", socket.AsBeforeReason)
	a.eventually("it lets go of the lock", func() bool { return entry("a") == "" })
	b.getsThrough("upgrade-to 2.1")
}

func TestAPluginThatNeverStartsKeepsOutNoUpgrade(t *testing.T) {
	s := newSite(t)
	a := s.add("a", sdk.ControlPlane, "")
	a.expect("wait", 0)
	a.halt()
	misbehave.Install(t, a.path(catalog.PluginDir), "exits", misbehave.ExitsAtStart)
	a.set("[plugins.exits]")
	a.boot()
	a.eventuallySays("why paint", "paint is ready")
	a.expect("upgrade-site", cli.ExitFailure, "plugin exits cannot be asked", "allowStop")
	a.expect("upgrade-site anyway", 0)

	a.halt()
	a.set("[plugins.exits]\nrequired = false")
	a.boot()
	a.expect("wait", 0)
	a.eventuallySays("reboot --reason x", "plugin exits cannot be asked")
	a.getsThrough("upgrade-site")
}
