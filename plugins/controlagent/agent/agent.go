// Package agent carries out OSUpgrades on one node. There is no leader, since
// the upgrade would reboot it. Every agent works out from the same objects which
// node is next, and claims that place with a write that fails if they have changed.
package agent

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"keelson.dev/keelson/plugins/controlagent/internal/kubeapi"
	"keelson.dev/keelson/plugins/controlagent/osupgrade"
	"keelson.dev/keelson/sdk/private/retry"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

const (
	upgradesPath = "/apis/" + osupgrade.APIVersion + "/osupgrades"
	nodesPath    = "/api/v1/nodes"

	defaultPoll = 2 * time.Second
	// slowPolls is how many polls pass between two reads of what seldom changes.
	slowPolls = 15
)

// Options is what the agent takes from its pod.
type Options struct {
	Node string
	// API is the server's HOST:PORT, and AccountDir has the ca.crt and the token for it.
	API, AccountDir string
	Host            socket.Calls
	Log             *slog.Logger
	// Poll is how often the host is asked while this node is upgraded. Zero is 2 s.
	Poll time.Duration
}

// Agent upgrades the node that it runs on, and writes that node's part of each OSUpgrade's status.
type Agent struct {
	Options
	api      *kubeapi.Client
	upgrades kubeapi.Mirror[osupgrade.Upgrade]
	nodes    kubeapi.Mirror[osupgrade.Node]
	changed  chan struct{}

	// notes has what is remembered of each unfinished OSUpgrade, by its UID.
	notes map[string]*notes
	// withdrawn means that the host is known to have no request of an OSUpgrade.
	withdrawn bool
}

// notes is what the agent remembers of one rollout. It only saves work and
// writes, since an agent may be restarted at any moment.
type notes struct {
	generation int64
	// computed is the last status that this agent saw in place, having worked it out.
	computed osupgrade.Status
	emitted  map[event]bool
	catalog  fetchedCatalog
	// failing counts the polls in a row that found the settling node failing.
	failing int
}

// New returns an agent that does nothing until it runs.
func New(options Options) (*Agent, error) {
	api, err := kubeapi.New(options.API, options.AccountDir)
	if err != nil {
		return nil, err
	}
	if options.Poll == 0 {
		options.Poll = defaultPoll
	}
	a := &Agent{Options: options, api: api, changed: make(chan struct{}, 1)}
	a.upgrades = kubeapi.Mirror[osupgrade.Upgrade]{Client: api, Path: upgradesPath, Changed: a.wake}
	a.nodes = kubeapi.Mirror[osupgrade.Node]{Client: api, Path: nodesPath, Changed: a.wake}
	return a, nil
}

// Check fails unless both the host and the API answer this agent.
func (a *Agent) Check(ctx context.Context) error {
	_, hostErr := a.Host.Device(ctx)
	return errors.Join(hostErr, a.api.Get(ctx, upgradesPath+"?limit=1", new(struct{})))
}

// Run works until ctx ends. Between rollouts it only keeps two watches open.
func (a *Agent) Run(ctx context.Context) {
	var mirrors sync.WaitGroup
	defer mirrors.Wait()
	mirrors.Go(func() { a.upgrades.Run(ctx, a.Log) })
	mirrors.Go(func() { a.nodes.Run(ctx, a.Log) })
	for lastError := ""; ctx.Err() == nil; {
		var again <-chan time.Time
		busy, err := a.step(ctx)
		switch news := err != nil && err.Error() != lastError; {
		case busy, news:
			again = time.After(a.Poll)
		case err != nil, len(a.notes) > 0:
			again = time.After(slowPolls * a.Poll)
		}
		if err == nil {
			lastError = ""
		} else if ctx.Err() == nil && err.Error() != lastError {
			lastError = err.Error()
			a.Log.Warn("will try again", "cause", err)
		}
		select {
		case <-ctx.Done():
		case <-again:
		case <-a.changed:
			// Else each report of progress would wake the next.
			_ = retry.Sleep(ctx, a.Poll/4) // the loop sees the end of ctx
		}
	}
}

func (a *Agent) wake() {
	select {
	case a.changed <- struct{}{}:
	default:
	}
}

// step reports whether this node is busy with a rollout.
func (a *Agent) step(ctx context.Context) (busy bool, err error) {
	upgrades, upgradesListed := a.upgrades.All()
	nodes, nodesListed := a.nodes.All()
	if !upgradesListed || !nodesListed {
		return false, nil
	}
	rollouts := osupgrade.Rollouts(upgrades, nodes)
	a.keepNotes(rollouts)
	for _, r := range rollouts {
		entry, _ := r.Current()
		acted := false
		// The host has one request, so only the first rollout to want it gets it.
		if entry.Name == a.Node && !busy {
			if next, publish := (nodeUpgrade{a, r, entry}).step(ctx); publish {
				r.Record(next)
				acted = true
			}
			busy = acted && !r.Halted()
		}
		err = errors.Join(err, a.publish(ctx, r, acted))
	}
	if busy {
		a.withdrawn = false
		return true, err
	}
	return false, errors.Join(err, a.withdrawRequest(ctx))
}

func (a *Agent) keepNotes(rollouts []*osupgrade.Rollout) {
	kept := map[string]*notes{}
	for _, r := range rollouts {
		if kept[r.UID] = a.notes[r.UID]; kept[r.UID] == nil || kept[r.UID].generation != r.Generation {
			kept[r.UID] = &notes{generation: r.Generation, emitted: map[event]bool{}}
		}
	}
	a.notes = kept
}
