package timesync

import (
	"context"
	"errors"
	"io/fs"
	"net/netip"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/nodeclock"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/fileset"
)

// patience is how long peers get to boot, and servers to answer, before the node does without them.
const patience = time.Minute

// keeper tells chronyd whom to follow and whom to serve.
type keeper struct {
	config config
	clocks clockReader
	uptime func() time.Duration
}

// situation is all that a Check has found.
type situation struct {
	told     record
	tracking tracking
	// age is the time since chronyd was last told anything.
	age time.Duration
	// self is not valid until the node has its identity, which comes after its clock has been set.
	self    netip.Addr
	peers   []netip.Addr
	servers []string
}

func (k keeper) plan(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	pid, err := host.ReadFile(ctx, pidFile)
	if err := errors.Join(err, host.Watch.Paths(ctx, commandSocket)); errors.Is(err, fs.ErrNotExist) {
		return plan.Report(sdk.Waiting("chronyd to start")), nil
	} else if err != nil {
		return plan.Step{}, err
	}
	s := situation{told: readRecord(host, string(pid))}
	s.age = k.uptime() - s.told.Uptime
	if s.tracking, err = readTracking(ctx, host); err != nil {
		return plan.Report(sdk.Waiting("chronyd to answer (%v)", err).WithRecheck(time.Second)), ctx.Err()
	}
	if err := k.findSite(ctx, host, &s); err != nil {
		return plan.Step{}, err
	}
	wanted, err := k.wanted(ctx, host, s)
	if err != nil {
		return plan.Step{}, err
	}
	files, err := fileset.Check(ctx, host, wanted.files())
	if err != nil || (files.Ready && wanted.equal(s.told.settings)) {
		return plan.Report(s.status()), err
	}
	next := record{settings: wanted, PID: s.told.PID, Uptime: k.uptime()}
	return plan.Fix(func() error { return next.tell(ctx, host) },
		"chronyd is to have stratum %d, the servers %v, the peers %v and the clients %v",
		wanted.Rank, wanted.Servers, wanted.Sources, wanted.Clients), nil
}

func (k keeper) findSite(ctx context.Context, host *sdk.Host, s *situation) error {
	address, addressErr := host.Facts.Output(ctx, sdk.Identity, sdk.OutputNodeAddress)
	s.self, _ = netip.ParseAddr(address) // it may be too early
	nodes, nodesErr := k.config.siteNodes(ctx, host)
	servers, err := k.config.servers(ctx, host)
	s.peers = where(nodes, func(node netip.Addr) bool { return node != s.self })
	// A node of the site is no upstream, even if it is named as one: it may be the one that boots in 1970.
	s.servers = where(servers, func(server string) bool {
		address, err := netip.ParseAddr(server)
		return err != nil || (address != s.self && !slices.Contains(nodes, address))
	})
	return errors.Join(sdk.IgnoreNotFound(addressErr), nodesErr, err)
}

func (k keeper) wanted(ctx context.Context, host *sdk.Host, s situation) (settings, error) {
	wanted := settings{standing: standing{settled, s.peers}, Servers: s.servers}
	if s.self.IsValid() { // before that, its peers would judge a clock that is about to be set
		wanted.Clients = s.peers
	}
	if s.told.Rank == settled || s.followsServer() || (s.follows() && s.tracking.stratum <= int(candidate)) {
		return wanted, nil
	}
	guessed, err := host.Facts.Output(ctx, nodeclock.Component, nodeclock.OutputGuessed)
	e := election{now: s.told.standing, alone: unsure, peers: s.peers, answers: k.clocks.read(ctx, s.peers)}
	if guessed == "false" {
		e.alone = candidate
	}
	// It is judged by the same means as its peers, and only once they can judge it too.
	if len(s.told.Clients) > 0 {
		own := k.clocks.read(ctx, []netip.Addr{loopback()})
		if len(own) == 0 {
			return wanted, errors.New("chronyd gives no time on UDP port 123: stop any other time server on this device")
		}
		e.own, e.overdue = &own[0], s.age >= patience && slices.Equal(s.told.Clients, s.peers)
	}
	wanted.standing = e.outcome()
	return wanted, sdk.IgnoreNotFound(err)
}

func (s situation) follows() bool { return s.tracking.source.IsValid() }

func (s situation) followsServer() bool {
	return s.follows() && len(s.told.Servers) > 0 && !slices.Contains(s.told.Sources, s.tracking.source)
}
