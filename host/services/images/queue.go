package images

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/scheduler/progress"
)

// background is the priority of the images that nothing waits for.
const background = math.MaxInt

var errClosed = errors.New("the image store is closed")

// work is what it takes to get one image in place.
type work struct {
	// key is the same for work that has the same outcome.
	key, image string
	total      int64
	// canWait puts it behind other work of its priority: its image can run already.
	canWait bool
	run     func(ctx context.Context, meter *meter) error
}

// job is work that has been asked for, by any number of callers.
type job struct {
	work
	priority int
	started  bool
	meter    meter
	done     chan struct{}
	err      error
}

// queue runs jobs in its own context, the lowest priority number first.
type queue struct {
	life        context.Context
	log         hclog.Logger
	width       func() int
	freezeLimit time.Duration

	mu   sync.Mutex
	jobs []*job
}

func newQueue(life context.Context, log hclog.Logger, width func() int, freezeLimit time.Duration) *queue {
	return &queue{life: life, log: log, width: width, freezeLimit: freezeLimit}
}

// submit joins the jobs that exist, making them as urgent as this caller.
func (q *queue) submit(priority int, works []work) []*job {
	q.mu.Lock()
	defer q.mu.Unlock()
	var mine []*job
	for _, work := range works {
		at := slices.IndexFunc(q.jobs, func(j *job) bool { return j.key == work.key })
		if at < 0 {
			at = len(q.jobs)
			q.jobs = append(q.jobs, &job{work: work, priority: priority, done: make(chan struct{})})
		}
		q.jobs[at].priority = min(q.jobs[at].priority, priority)
		mine = append(mine, q.jobs[at])
	}
	// The largest first, so that it does not end up running alone.
	slices.SortStableFunc(q.jobs, func(a, b *job) int {
		switch {
		case a.priority != b.priority:
			return cmp.Compare(a.priority, b.priority)
		case a.canWait == b.canWait:
			return cmp.Compare(b.total, a.total)
		case a.canWait:
			return 1
		}
		return -1
	})
	q.dispatch()
	return mine
}

// dispatch starts a background job only when nothing else runs, which leaves
// the other processors to the boot.
func (q *queue) dispatch() {
	running := 0
	for _, job := range q.jobs {
		if job.started {
			running++
		}
	}
	for _, job := range q.jobs {
		if job.started {
			continue
		}
		if running >= q.width() || (job.priority == background && running > 0) {
			return
		}
		job.started = true
		running++
		go q.run(job)
	}
}

func (q *queue) run(job *job) {
	began := time.Now()
	if job.err = q.runWithRetries(job); job.err != nil {
		job.err = fmt.Errorf("import image %s: %w", job.image, job.err)
	} else {
		q.log.Info("imported an image", "image", job.image, "took", time.Since(began).Round(time.Millisecond))
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	at := slices.Index(q.jobs, job)
	q.jobs = slices.Delete(q.jobs, at, at+1)
	close(job.done)
	q.dispatch()
}

// await returns when all jobs have ended, with every failure.
func (q *queue) await(ctx context.Context, jobs []*job) error {
	var failures []error
	for _, job := range jobs {
		for waiting := true; waiting; {
			q.report(ctx, jobs)
			select {
			case <-job.done:
				failures, waiting = append(failures, job.err), false
			case <-ctx.Done():
				return fmt.Errorf("wait for image %s: %w", job.image, context.Cause(ctx))
			case <-time.After(reportEvery):
			}
		}
	}
	return errors.Join(failures...)
}

// report counts the moves of every job: one that is ahead in the queue, or has
// a shared layer, works for this caller too.
func (q *queue) report(ctx context.Context, mine []*job) {
	q.mu.Lock()
	var left []string
	var moves int64
	for _, job := range q.jobs {
		moves += job.meter.moves.Load()
		if slices.Contains(mine, job) {
			left = append(left, job.image)
		}
	}
	q.mu.Unlock()
	if len(left) == 0 {
		return
	}
	sentence := "image " + left[0] + " to be imported"
	if len(left) > 1 {
		sentence = fmt.Sprintf("image %s and %d more to be imported", left[0], len(left)-1)
	}
	progress.Report(ctx, sentence, fmt.Sprintf("%d left, %d", len(left), moves))
}

func (q *queue) imports() []Import {
	q.mu.Lock()
	defer q.mu.Unlock()
	var all []Import
	for _, job := range q.jobs {
		all = append(all, Import{Image: job.image, Done: min(job.meter.done.Load(), job.total), Total: job.total})
	}
	return all
}
