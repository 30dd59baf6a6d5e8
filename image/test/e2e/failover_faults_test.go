//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"keelson.dev/keelson/image/test/scenario"
)

// longerThanAReset is more than a node lasts without a majority.
const longerThanAReset = 25 * time.Second

// siteFault strikes the node that runs the counter, and then mends it.
type siteFault struct {
	name   string
	strike func(s fencedSite, t *testing.T, holder, other scenario.Node, random *rand.Rand)
}

func siteFaults() []siteFault {
	return []siteFault{
		{"a power cut", fencedSite.cutPower}, {"a pulled cable", fencedSite.pullCable},
		{"a one-way partition", fencedSite.partition}, {"a frozen node", fencedSite.freeze},
		{"the witness is lost first", fencedSite.loseWitnessFirst},
	}
}

func (s fencedSite) suffer(t *testing.T, f siteFault, random *rand.Rand) {
	_, holder, other := s.running(t)
	f.strike(s, t, holder, other, random)
	if !testing.Short() {
		s.awaitWhole(t)
	}
}

// takeOver expects the other node to get the counter by way of the taint, and not to be reset.
func (s fencedSite) takeOver(t *testing.T, holder, other scenario.Node, fault func()) {
	t.Helper()
	boot := other.BootID(t)
	fault()
	s.awaitMove(t, other)
	if other.BootID(t) != boot {
		t.Fatalf("%s was reset too", other.Rig.Name)
	}
	other.Shell(t, "kubectl get node "+holder.Rig.Name+" --output=jsonpath={.spec.taints} | grep out-of-service")
	awaitStatusText(t, other, "node "+holder.Rig.Name+" has stopped")
}

func (s fencedSite) cutPower(t *testing.T, holder, other scenario.Node, _ *rand.Rand) {
	s.takeOver(t, holder, other, func() { holder.Cut(t) })
	if !testing.Short() {
		holder.Up(t)
	}
}

func (s fencedSite) pullCable(t *testing.T, holder, other scenario.Node, _ *rand.Rand) {
	before := resets(t, holder)
	s.takeOver(t, holder, other, func() { holder.Unplug(t) })
	if fired := resets(t, holder) - before; fired != 1 {
		t.Fatalf("the watchdog has fired %d times", fired)
	}
	holder.Plug(t)
}

// partition has the other two drop what the holder sends, or what they send to it. So it outlasts the holder's reset.
func (s fencedSite) partition(t *testing.T, holder, other scenario.Node, random *rand.Rand) {
	summary, err := holder.Rig.Summary(t.Context())
	scenario.Must(t, err)
	way := []string{"prerouting priority -500; ip saddr", "postrouting priority 500; ip daddr"}[random.IntN(2)]
	t.Log("dropping at", way)
	rules := fmt.Sprintf("table ip partition { chain c { type filter hook %s %s drop; }; }", way, summary.Address)
	s.takeOver(t, holder, other, func() {
		other.Run(t, "nft", rules)
		s.w.Run(t, "nft", rules)
	})
	other.Run(t, "nft", "delete table ip partition")
	s.w.Run(t, "nft", "delete table ip partition")
}

// freeze thaws the node once before its watchdog fires, and once after.
func (s fencedSite) freeze(t *testing.T, holder, _ scenario.Node, random *rand.Rand) {
	tell := func(command string) {
		scenario.Must(t, holder.Rig.Lab.Command(t.Context(), command, holder.Rig.Name).Run())
	}
	s.wantUntouched(t, func(_, _ scenario.Node) {
		tell("freeze")
		time.Sleep(3*time.Second + time.Duration(random.Int64N(int64(3*time.Second))))
		tell("thaw")
		time.Sleep(5 * time.Second)
	})
	awaitReset(t, holder, func() { tell("freeze") })
	scenario.Eventually(t, "the thaw", func(ctx context.Context) error {
		return holder.Rig.Lab.Command(ctx, "thaw", holder.Rig.Name).Run()
	})
}

// loseWitnessFirst leaves one node of three, which cannot know that the other two are not together.
// The holder then stays off until it is taken over, or comes back at the same time as the API.
func (s fencedSite) loseWitnessFirst(t *testing.T, holder, other scenario.Node, random *rand.Rand) {
	s.wantUntouched(t, func(_, _ scenario.Node) {
		s.w.Cut(t)
		time.Sleep(longerThanAReset)
	})
	awaitReset(t, other, func() { holder.Cut(t) })
	s.w.Up(t)
	if random.IntN(2) == 0 {
		s.awaitMove(t, other)
	}
	holder.Up(t)
}

func awaitReset(t *testing.T, node scenario.Node, fault func()) {
	t.Helper()
	before := resets(t, node)
	fault()
	began := time.Now()
	scenario.Eventually(t, "the watchdog of "+node.Rig.Name, func(context.Context) error {
		if resets(t, node) == before {
			return errors.New("it has not fired")
		}
		return nil
	})
	t.Logf("%s was reset after %.1f s", node.Rig.Name, time.Since(began).Seconds())
}
