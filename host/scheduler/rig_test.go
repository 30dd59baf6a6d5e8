package scheduler_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/sdk"
)

const (
	stall   = time.Minute
	ceiling = 10 * time.Minute
)

// rig is a scheduler under a fake clock, with drivers that tests steer.
type rig struct {
	*testing.T
	ctx       context.Context
	scheduler *scheduler.Scheduler
	began     time.Time
}

func simulate(t *testing.T, test func(*rig)) {
	t.Helper()
	simulateLogged(t, hclog.NewNullLogger(), test)
}

func simulateLogged(t *testing.T, log hclog.Logger, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		r := &rig{T: t, ctx: ctx, scheduler: scheduler.New(log), began: time.Now()}
		defer r.scheduler.Wait()
		defer cancel()
		test(r)
	})
}

func (r *rig) run(drivers ...*driver) {
	var tasks []scheduler.Task
	for _, d := range drivers {
		tasks = append(tasks, d.Task)
	}
	r.scheduler.Update(r.ctx, tasks)
	synctest.Wait()
}

func (r *rig) pass(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

func (r *rig) status(d *driver) scheduler.Status {
	statuses, _ := r.scheduler.Statuses()
	return statuses[d.Name]
}

func (r *rig) expect(d *driver, state scheduler.State, applies int) {
	r.Helper()
	if status, got := r.status(d), len(d.appliedAt()); status.State != state || got != applies {
		r.Fatalf("at %s %s is %s (%s) after %d applies; want %s after %d",
			time.Since(r.began), d.Name, status.State, status.Message, got, state, applies)
	}
}

// driver is ready unless told otherwise, and fails the test if its calls overlap.
type driver struct {
	scheduler.Task
	rig     *rig
	onApply func(ctx context.Context) error
	world   reads.Topics[struct{}]
	busy    atomic.Bool
	checks  atomic.Int64
	// checkTakes is set before the driver runs.
	checkTakes time.Duration

	mu       sync.Mutex
	applies  []time.Duration
	status   sdk.Status
	checkErr error
}

func (r *rig) driver(name string, needs ...string) *driver {
	d := &driver{rig: r, status: sdk.Ready()}
	d.Task = scheduler.Task{Name: name, Stall: stall, Ceiling: ceiling, Driver: d}
	for _, need := range needs {
		d.Waits = append(d.Waits, scheduler.Wait{On: need})
	}
	return d
}

func (d *driver) taking(duration time.Duration) *driver {
	d.onApply = func(ctx context.Context) error { return sleep(ctx, duration) }
	return d
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}

func (d *driver) enter() func() {
	if d.busy.Swap(true) {
		d.rig.Errorf("two calls to %s at once", d.Name)
	}
	return func() { d.busy.Store(false) }
}

func (d *driver) Apply(ctx context.Context) error {
	defer d.enter()()
	d.mu.Lock()
	d.applies = append(d.applies, time.Since(d.rig.began))
	d.mu.Unlock()
	if d.onApply == nil {
		return nil
	}
	return d.onApply(ctx)
}

func (d *driver) Check(ctx context.Context) (sdk.Status, error) {
	defer d.enter()()
	d.world.Note(ctx, struct{}{})
	d.checks.Add(1)
	if d.checkTakes > 0 {
		_ = sleep(ctx, d.checkTakes) // it answers all the same
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.status, d.checkErr
}

// set changes what the Check sees, and wakes it.
func (d *driver) set(status sdk.Status, checkErr error) {
	d.mu.Lock()
	d.status, d.checkErr = status, checkErr
	d.mu.Unlock()
	d.world.Changed(struct{}{})
}

func (d *driver) fix(context.Context) error {
	d.set(sdk.Ready(), nil)
	return nil
}

func (d *driver) appliedAt() []time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.applies
}
