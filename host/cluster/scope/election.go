package scope

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"keelson.dev/keelson/sdk"
)

const defaultLeaseDuration = 15 * time.Second

// election is this node's memory of the Lease. Its times are monotonic: the
// clocks of two nodes may be decades apart, so those in the Lease are only for show.
type election struct {
	mu sync.Mutex
	// seen is the Lease's resource version, and seenAt since when it has been that.
	seen      string
	seenAt    time.Time
	renewedAt time.Time
	// expiry ends the term even while a call hangs.
	expiry *time.Timer
	end    context.CancelFunc
}

// elect reads the membership, and takes or renews the Lease if this node may.
func (c *Coordinator) elect(ctx context.Context) (again time.Duration, err error) {
	self, err := c.Facts.Node(ctx)
	if err != nil {
		return 0, err
	}
	e := &c.election
	e.mu.Lock()
	defer e.mu.Unlock()
	lease, err := c.api.Get(ctx, leaseRef())
	if err != nil && !errors.Is(err, sdk.ErrNotFound) {
		return 0, err
	}
	nodes, err := c.api.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Node"})
	if err != nil {
		return 0, err
	}
	m, known := membership{self: self, holder: lease.String("spec", "holderIdentity")}, false
	for _, node := range nodes {
		if p := peerOf(node); p.name != self.Name {
			m.peers = append(m.peers, p)
		} else {
			known = p.duties.Decides
		}
	}
	// A holder renews only for rivals that it knows of, so others must not count.
	if version := lease.String("metadata", "resourceVersion"); version != e.seen || !known {
		e.seen, e.seenAt = version, time.Now()
	}
	if m.decides() {
		again, err = c.contend(ctx, &m, lease)
	}
	if !m.decides() || m.holder != self.Name {
		c.endTerm()
	}
	c.update(func(old *membership) { old.self, old.holder, old.peers = m.self, m.holder, m.peers })
	return again, err
}

func (c *Coordinator) contend(ctx context.Context, m *membership, lease sdk.Object) (time.Duration, error) {
	e, renewEvery := &c.election, c.LeaseDuration/3
	rivals := slices.ContainsFunc(m.peers, func(p peer) bool { return p.duties.Decides })
	switch mine := m.holder == m.self.Name; {
	case mine && !rivals:
		c.extendTerm(time.Time{}) // nobody can take it, so renewing it would only wear the flash
		return 0, nil
	case mine && c.current(ctx).leading() && time.Since(e.renewedAt) < renewEvery:
		c.extendTerm(e.renewedAt)
		return renewEvery - time.Since(e.renewedAt), nil
	case !mine && m.holder != "" && time.Since(e.seenAt) < c.LeaseDuration:
		return c.LeaseDuration - time.Since(e.seenAt), nil
	}
	began := time.Now()
	if !rivals {
		began = time.Time{}
	} else if c.current(ctx).leading() && e.expiry == nil {
		c.extendTerm(began) // the first rival has come: from now on the term can end
	}
	if err := c.writeLease(ctx, lease, m.self.Name); err != nil {
		return 0, err
	}
	if m.holder != m.self.Name {
		c.Log.Info("this node applies the cluster's components", "before", m.holder)
		c.lapsed.Store(m.holder, time.Now())
	}
	m.holder, e.renewedAt = m.self.Name, began
	c.update(func(old *membership) { old.self, old.holder, old.peers = m.self, m.holder, m.peers })
	c.extendTerm(began)
	return renewEvery, nil
}

// extendTerm has this node lead until shortly before a Lease that was renewed
// then can be taken. The zero time means for ever.
func (c *Coordinator) extendTerm(renewed time.Time) {
	e := &c.election
	if e.expiry != nil {
		e.expiry.Stop()
		e.expiry = nil
	}
	c.update(func(m *membership) {
		if !m.leading() {
			m.term, e.end = context.WithCancel(context.Background())
		}
	})
	if !renewed.IsZero() {
		e.expiry = time.AfterFunc(time.Until(renewed.Add(c.LeaseDuration*5/6)), c.endTerm)
	}
}

func (c *Coordinator) endTerm() {
	c.update(func(m *membership) {
		if m.term != nil {
			c.election.end()
			m.term = nil
		}
	})
}
