package upgrade

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/upgrade"
)

func (n *node) wantNoRollback(why string, options ...string) {
	n.Helper()
	n.eventually("the last upgrade to be over", func() bool {
		return n.status().Phase == upgrade.Trial || !strings.Contains(n.State.Value(stateKey), `"armed"`)
	})
	state, bootOrder := n.State.Value(stateKey), n.ReadFile(grubBlock)
	if _, err := n.keelson(append(options, "--rollback", "--detach")...); !strings.Contains(fmt.Sprint(err), why) {
		n.Fatalf("got %v, want %q", err, why)
	}
	if n.State.Value(stateKey) != state || n.ReadFile(grubBlock) != bootOrder {
		n.Fatalf("a rollback that was refused for %q has changed something", why)
	}
}

func (n *node) rollBack(options ...string) {
	n.Helper()
	_, err := n.keelson(append(options, "--rollback")...)
	n.must(err)
	n.reboot()
}

func (n *node) offerRelease(r upgrade.Release) upgrade.Request {
	return n.serve(r.Version, content(n.pack(r)))
}

func TestRollbackReturnsToTheOtherSlot(t *testing.T) {
	t.Parallel()
	n := newNode(t, "").boot()
	n.wantNoRollback("slot b is empty")
	n.wantNoRollback("goes only with", "--stage-only")
	n.upgradeTo(n.offer("2.0"))
	for _, want := range [][2]string{{"a", "1.0"}, {"b", "2.0"}} {
		n.rollBack()
		if status := n.await(upgrade.Committed, ""); status.Running != want[1] {
			t.Fatalf("it runs %s, want %s", status.Running, want[1])
		}
		n.wantBootOrder(want[0])
	}
}

func TestARollbackThatDoesNotGetReadyFallsBack(t *testing.T) {
	t.Parallel()
	n := newNode(t, "attempts = 1").boot()
	n.upgradeTo(n.offer("2.0"))
	n.Facts.SetReadiness(sdk.Readiness{Reason: "the add-on cannot be downgraded"})
	n.rollBack()
	n.await(upgrade.Trial, "cannot be downgraded")
	n.wantNoRollback("release 1.0 is on trial")
	n.boot().await(upgrade.FellBack, "")
	n.wantBootOrder("b")
	n.wantNoRollback("the last rollback to 1.0 fell back")
	n.Facts.SetReadiness(sdk.Readiness{Ready: true})
	n.rollBack("--retry")
	n.await(upgrade.Committed, "")
	n.wantBootOrder("a")
}

func TestRollbackSaysWhyNot(t *testing.T) {
	t.Parallel()
	sideBySide(t, map[string]func(n *node){
		"cannot go back to 1.33.4": func(n *node) {
			next := release("2.0")
			next.Kubernetes = "1.34.1"
			n.upgradeTo(n.offerRelease(next))
		},
		"more than 3 minor versions behind": func(n *node) {
			n.Board.Node.Role = sdk.Worker
			n.boot().upgradeTo(n.offer("2.0"))
			n.setAPI("1.37.0")
		},
		"its etcd 3.5 may not read what 3.6 has written": func(n *node) {
			for _, versions := range [][2]string{{"2.0", "3.5.21-0"}, {"3.0", "3.6.4-0"}} {
				next := release(versions[0])
				next.Images = append(next.Images, "registry.k8s.io/etcd:"+versions[1])
				n.upgradeTo(n.offerRelease(next))
			}
		},
		"slot a has changed since release 1.0 ran": func(n *node) {
			n.upgradeTo(n.offer("2.0"))
			n.must(os.Truncate(n.Path(slotsDir+"a"), 1<<20))
		},
		"an upgrade to 2.0 is under way": stage,
		"release 2.0, which has never been committed": func(n *node) {
			stage(n)
			_, err := n.keelson("--cancel")
			n.must(err)
		},
		"release 2.0, which fell back": func(n *node) {
			n.Facts.SetReadiness(sdk.Readiness{Reason: "it is broken"})
			n.start(n.offer("2.0"))
			n.reboot()
			n.await(upgrade.Trial, "it is broken")
			n.boot().await(upgrade.FellBack, "")
		},
		"no record of a whole release in slot b": func(n *node) { n.WriteFile(slotsDir+"b", "half a root") },
	}, func(t *testing.T, prepare func(*node)) {
		n := newNode(t, "attempts = 1").boot()
		prepare(n)
		_, why, _ := strings.Cut(t.Name(), "/")
		n.wantNoRollback(strings.ReplaceAll(why, "_", " "))
	})
}

func stage(n *node) {
	request := n.offer("2.0")
	request.StageOnly = true
	n.start(request)
	n.await(upgrade.Staged, "")
}
