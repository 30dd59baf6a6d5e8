package election

import (
	"context"
	"sync"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// leaseDuration is how long the control plane's programs honour a lease that is not renewed.
const leaseDuration = 15 * time.Second

// Leaders tells a lease whose holder lives from one that a dead process left behind, and that its
// successor is waiting out. Only a living holder writes to its lease, every two seconds.
// The zero value is ready to use.
type Leaders struct {
	mu   sync.Mutex
	seen map[string]sighting
}

// sighting is a lease as it was last read.
type sighting struct {
	// candidates are the containers of this node that ran the program then.
	candidates string
	holder     string
	renewTime  string
	// written is when the lease was last found changed, under these candidates. It is monotonic.
	written time.Time
}

// Check is ready once each lease has been taken or renewed since this node's container of that
// name was first seen. An early call, whatever its result, saves a later one the wait for a renewal.
func (l *Leaders) Check(ctx context.Context, host *sdk.Host, leases Leases) (sdk.Status, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	running, err := host.Runtime.Running(ctx, kubeobject.SystemNamespace)
	if err != nil {
		return sdk.Status{}, err
	}
	all := sdk.Ready().WithRecheck(time.Minute)
	for _, name := range leases {
		now, err := l.look(ctx, host, name, running)
		switch {
		case err != nil:
			return sdk.Status{}, err
		case now.holder == "":
			all = sdk.All(all, sdk.Waiting("a %s to take the lead", name).WithRecheck(4*plan.WhileWaiting))
		case now.written.IsZero() || time.Since(now.written) > leaseDuration:
			all = sdk.All(all, sdk.Waiting("a running %s to renew its lease, or to take over that of one which has ended", name).
				WithRecheck(4*plan.WhileWaiting))
		}
	}
	return all, nil
}

func (l *Leaders) look(ctx context.Context, host *sdk.Host, name string, running []sdk.Container) (sighting, error) {
	lease, holder, err := readLease(ctx, host, name)
	if err != nil {
		return sighting{}, err
	}
	now := sighting{holder: holder, renewTime: lease.String("spec", "renewTime")}
	for _, container := range running {
		if container.Name == name {
			now.candidates += container.ID
		}
	}
	if before, known := l.seen[name]; known && before.candidates == now.candidates {
		if now.written = before.written; now != before {
			now.written = time.Now()
		}
	}
	if l.seen == nil {
		l.seen = map[string]sighting{}
	}
	l.seen[name] = now
	return now, nil
}
