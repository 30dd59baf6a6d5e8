//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/scenario"
)

// operation is something that a node may be doing when its power fails.
type operation struct {
	name string
	// prepare brings the testbed to the moment before the operation.
	prepare func(*testing.T, *testbed) trial
}

// trial is one run of an operation.
type trial struct {
	// survivor stays in the cluster, and is written to all along.
	survivor scenario.Node
	// victims are the nodes of which one may be cut.
	victims []scenario.Node
	// act carries the operation out, and returns when it is over.
	act func(context.Context) error
	// verify looks at the outcome, once the survivor is ready.
	verify func(t *testing.T)
}

// cut is all that follows from one seed.
type cut struct {
	seed      uint64
	init      osimage.Init
	operation operation
	// at is the share of an uncut run's time after which the power fails.
	at     float64
	victim int
}

func cutOf(seed uint64) cut {
	boot, load, removal := operation{"first boot", beforeFirstBoot}, operation{"image import", beforeImport},
		operation{"removal", beforeRemoval}
	restore, join, leave := operation{"restore", beforeRestore}, operation{"join", beforeJoin},
		operation{"leave", beforeLeave}
	turns := []operation{
		boot, load, removal, restore, join, boot, load, leave, boot, {"upgrade", beforeUpgrade},
	}
	random := rand.New(rand.NewPCG(seed, 0))
	return cut{
		seed: seed, operation: turns[seed%uint64(len(turns))],
		init: []osimage.Init{osimage.Systemd, osimage.OpenRC}[seed/50%2],
		// Just after the end is when most is still unsynced.
		at: 1.1 * random.Float64(), victim: random.IntN(6),
	}
}

func numberFrom(t *testing.T, variable, otherwise string) uint64 {
	number, err := strconv.ParseUint(cmp.Or(os.Getenv(variable), otherwise), 10, 64)
	if err != nil {
		t.Fatalf("%s must be a whole number: %v", variable, err)
	}
	return number
}

// TestFieldCuts makes CUTS power cuts, with the seeds from SEED on. Those of one
// operation are made together, so that they share its nodes and its timed, uncut run.
func TestFieldCuts(t *testing.T) {
	first, count := numberFrom(t, "SEED", "0"), numberFrom(t, "CUTS", "3")
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		var order []string
		cuts := map[string][]cut{}
		for seed := first; seed < first+count; seed++ {
			if c := cutOf(seed); c.init == init {
				if cuts[c.operation.name] = append(cuts[c.operation.name], c); len(cuts[c.operation.name]) == 1 {
					order = append(order, c.operation.name)
				}
			}
		}
		if len(order) == 0 {
			t.Skip("no seed of this run is for this init system")
		}
		s := newStage(t, init)
		for _, name := range order {
			t.Run(name, func(t *testing.T) { s.cutEach(t, cuts[name]) })
		}
	})
}

// cutEach times the operation first, so that a seed means the same moment of it on any machine.
func (s *testbed) cutEach(t *testing.T, cuts []cut) {
	var uncut time.Duration
	rehearsed := s.attempt(t, "uncut", func(t *testing.T) {
		s.play(t, cuts[0].operation, func(trial trial) {
			ctx, cancel := context.WithTimeout(t.Context(), scenario.Limit)
			defer cancel()
			began := time.Now()
			scenario.Must(t, trial.act(ctx))
			uncut = time.Since(began)
		})
	})
	if !rehearsed {
		return
	} else if uncut == 0 {
		t.Fatal("-run left out the uncut run: choose cuts with SEED and CUTS")
	}
	for _, c := range cuts {
		s.attempt(t, fmt.Sprint("seed ", c.seed), func(t *testing.T) {
			s.play(t, c.operation, func(trial trial) {
				victim, after := trial.victims[c.victim%len(trial.victims)], time.Duration(c.at*float64(uncut))
				t.Logf("cutting %s after %.2f s of %.2f s; to replay: make e2e RUN=FieldCuts SEED=%d CUTS=1", victim.Rig.Name,
					after.Seconds(), uncut.Seconds(), c.seed)
				stop := inBackground(t, func(ctx context.Context) { _ = trial.act(ctx) }) // the cut may end it
				defer stop()
				time.Sleep(after)
				victim.Cut(t)
				stop()
				victim.Up(t)
			})
		})
	}
}

// attempt clears the testbed after a failure, so that the other seeds still run.
func (s *testbed) attempt(t *testing.T, name string, run func(*testing.T)) bool {
	if s.kept {
		return false
	}
	passed := t.Run(name, run)
	if !passed {
		for name := range s.running {
			t.Log(s.lab.Node(name).Diagnose(t.Context()))
		}
		if s.kept = os.Getenv("KEELSON_KEEP") != ""; !s.kept {
			s.keepOnly(t)
		}
	}
	return passed
}

// play runs an operation under writes. Then the node must be ready, with every write that it has ever acknowledged.
func (s *testbed) play(t *testing.T, op operation, disturb func(trial)) {
	trial := op.prepare(t, s)
	var acknowledged acknowledgements
	stop := inBackground(t, func(ctx context.Context) {
		for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			writer := trial.survivor.Rig.Command(ctx, "sh", "-c", writeLocally)
			writer.Stdout = &acknowledged
			_ = writer.Run() // it ends with each boot
		}
	})
	defer stop()
	disturb(trial)
	awaitSettled(t, trial.survivor)
	trial.verify(t)
	acknowledged.awaitAnother(t)
	stop()
	name := trial.survivor.Rig.Name
	s.running[name] = append(s.running[name], acknowledged.names()...)
	wantWritten(t, trial.survivor, s.running[name])
}

// acknowledgements collects what the writer prints.
type acknowledgements struct {
	mu   sync.Mutex
	text strings.Builder
}

func (a *acknowledgements) Write(data []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.text.Write(data)
}

func (a *acknowledgements) names() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return strings.Fields(a.text.String())
}

// awaitAnother keeps a writer that does not work from passing for one that lost nothing.
func (a *acknowledgements) awaitAnother(t *testing.T) {
	t.Helper()
	before := len(a.names())
	scenario.Eventually(t, "the API to acknowledge a write", func(context.Context) error {
		if len(a.names()) == before {
			return errors.New("the writer has printed nothing new")
		}
		return nil
	})
}

const (
	// noWrites lasts until the next boot.
	noWrites = "/run/no-writes"
	// writeLocally prints the name of each object that the node's API server acknowledges.
	writeLocally = `
until [ -s /etc/kubernetes/keelson.conf ] && [ ! -e ` + noWrites + ` ]; do sleep 0.2; done
sed -n 's/.*client-.*-data: //p' /etc/kubernetes/keelson.conf |
	while read -r part; do echo "$part" | base64 -d; done >/run/writer.pem
while sleep 0.25; do
	read -r name </proc/sys/kernel/random/uuid
	curl --fail --silent --output /dev/null --max-time 5 --cert /run/writer.pem --cacert /etc/kubernetes/pki/ca.crt \
		--json '{"metadata": {"name": "'$name'"}}' https://127.0.0.1:6443/api/v1/namespaces/default/configmaps && echo $name
done`
)

// inBackground returns a function that cancels the work and waits for it.
func inBackground(t *testing.T, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var working sync.WaitGroup
	working.Go(func() { work(ctx) })
	return func() {
		cancel()
		working.Wait()
	}
}

// awaitSettled wants the best-effort components too.
func awaitSettled(t *testing.T, node scenario.Node) {
	t.Helper()
	// Waiting costs less than asking again and again, but a reboot may end it.
	_, _ = node.Rig.Run(t.Context(), "keelson", "wait", "--timeout", "1m")
	node.AwaitStatus(t, "every component of "+node.Rig.Name, func(s scenario.Status) bool {
		return s.Ready && !slices.ContainsFunc(s.Components, func(c scenario.Component) bool {
			return c.State != "ready" && c.State != "not-applicable"
		})
	})
}
