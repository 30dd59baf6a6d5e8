package etcd

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Member is one of a cluster's members.
type Member struct {
	// ID is in decimal.
	ID string
	// Name is empty until the member has run.
	Name      string
	PeerURLs  []string
	IsLearner bool
}

func formatID(id uint64) string { return strconv.FormatUint(id, 10) }

// named begins a request about the member.
func (m Member) named() message {
	const id = 1
	number, _ := strconv.ParseUint(m.ID, 10, 64) // etcd knows no member 0
	return message{}.withNumber(id, number)
}

// PeerURL is how the others reach a member at this address.
func PeerURL(address netip.Addr) string {
	return "https://" + netip.AddrPortFrom(address, PeerPort).String()
}

// Address is the zero address if the member is listed under a name.
func (m Member) Address() netip.Addr {
	for _, url := range m.PeerURLs {
		if at, err := netip.ParseAddrPort(strings.TrimPrefix(url, "https://")); err == nil {
			return at.Addr()
		}
	}
	return netip.Addr{}
}

// String names the member for people.
func (m Member) String() string { return cmp.Or(m.Name, m.Address().String()) }

// Members is a cluster's list.
type Members []Member

// Find returns the first member that matches.
func (all Members) Find(matches func(Member) bool) (Member, bool) {
	if i := slices.IndexFunc(all, matches); i >= 0 {
		return all[i], true
	}
	return Member{}, false
}

// Addresses lists those of all members but the one at except, in order.
func (all Members) Addresses(except netip.Addr) []netip.Addr {
	var addresses []netip.Addr
	for _, m := range all {
		if m.Address() != except {
			addresses = append(addresses, m.Address())
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return addresses
}

// Members returns the list that a quorum agrees on.
func (c Client) Members(ctx context.Context) (Members, error) { return c.list(ctx, true) }

// KnownMembers returns the list as this member last heard it.
func (c Client) KnownMembers(ctx context.Context) (Members, error) { return c.list(ctx, false) }

func (c Client) list(ctx context.Context, agreed bool) (Members, error) {
	const linearizable, members, id, name, peerURLs, isLearner = 1, 2, 1, 2, 3, 5
	answer, err := c.call(ctx, "Cluster/MemberList", message{}.withFlag(linearizable, agreed))
	var all Members
	for _, listed := range answer.parts(members) {
		m := Member{ID: formatID(listed.number(id)), Name: string(listed.part(name)), IsLearner: listed.number(isLearner) != 0}
		for _, url := range listed.parts(peerURLs) {
			m.PeerURLs = append(m.PeerURLs, string(url))
		}
		all = append(all, m)
	}
	return all, err
}

// AddLearner adds a member that has no vote yet.
func (c Client) AddLearner(ctx context.Context, address netip.Addr) error {
	const peerURLs, isLearner = 1, 2
	return c.change(ctx, "Add", message{}.withText(peerURLs, PeerURL(address)).withFlag(isLearner, true))
}

// Promote gives a learner its vote. etcd refuses until it has caught up.
func (c Client) Promote(ctx context.Context, m Member) error {
	return c.change(ctx, "Promote", m.named())
}

// Remove takes a member off the list for good.
func (c Client) Remove(ctx context.Context, m Member) error {
	return c.change(ctx, "Remove", m.named())
}

// Move lists a member at a new address.
func (c Client) Move(ctx context.Context, m Member, to netip.Addr) error {
	const peerURLs = 2
	return c.change(ctx, "Update", m.named().withText(peerURLs, PeerURL(to)))
}

func (c Client) change(ctx context.Context, verb string, request message) error {
	_, err := c.call(ctx, "Cluster/Member"+verb, request)
	return err
}

// Leaders asks each member who leads. The result, by ID, lacks those that do not answer.
func (c Client) Leaders(ctx context.Context, members Members) map[string]string {
	var (
		asking sync.WaitGroup
		mu     sync.Mutex
	)
	leaders := map[string]string{}
	for _, m := range members {
		asking.Go(func() {
			const header, memberID, leader = 1, 2, 4
			status, err := c.At(m.Address()).call(ctx, "Maintenance/Status", nil)
			if err != nil && len(members) == 1 && c.Address.IsLoopback() { // a lone member may listen nowhere else
				status, err = c.call(ctx, "Maintenance/Status", nil)
			}
			mu.Lock()
			defer mu.Unlock()
			if err == nil && formatID(status.part(header).number(memberID)) == m.ID {
				leaders[m.ID] = formatID(status.number(leader))
			}
		})
	}
	asking.Wait()
	return leaders
}

// Absent lists the voters that do not answer.
func (c Client) Absent(ctx context.Context, members Members) Members {
	leaders := c.Leaders(ctx, members)
	return slices.DeleteFunc(slices.Clone(members), func(m Member) bool {
		_, answers := leaders[m.ID]
		return answers || m.IsLearner
	})
}

// IsTooSoon says whether etcd refused a change that it may accept in a moment.
func IsTooSoon(err error) bool {
	return strings.Contains(err.Error(), "unhealthy cluster") || strings.Contains(err.Error(), "in sync with leader")
}
