package etcd

import (
	"cmp"
	"context"
	"crypto/sha1"
	"encoding/binary"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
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

func (m Member) numericID() uint64 {
	id, _ := strconv.ParseUint(m.ID, 10, 64) // etcd refuses the ID 0
	return id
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

// Founded says whether the member founded its cluster at its present address with
// this initial-cluster-token, which is empty for etcd's own. etcd derives the ID from the two.
func (m Member) Founded(token string) bool {
	urls := strings.Join(slices.Sorted(slices.Values(m.PeerURLs)), "")
	sum := sha1.Sum([]byte(urls + cmp.Or(token, "etcd-cluster")))
	return m.ID == formatID(binary.BigEndian.Uint64(sum[:]))
}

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

func (c Client) list(ctx context.Context, linearizable bool) (Members, error) {
	request := &pb.MemberListRequest{Linearizable: linearizable}
	response, err := call(ctx, c, pb.NewClusterClient, pb.ClusterClient.MemberList, request)
	var all Members
	for _, m := range response.GetMembers() {
		all = append(all, Member{ID: formatID(m.ID), Name: m.Name, PeerURLs: m.PeerURLs, IsLearner: m.IsLearner})
	}
	return all, err
}

// AddLearner adds a member that has no vote yet.
func (c Client) AddLearner(ctx context.Context, address netip.Addr) error {
	request := &pb.MemberAddRequest{PeerURLs: []string{PeerURL(address)}, IsLearner: true}
	_, err := call(ctx, c, pb.NewClusterClient, pb.ClusterClient.MemberAdd, request)
	return err
}

// Promote gives a learner its vote. etcd refuses until it has caught up.
func (c Client) Promote(ctx context.Context, m Member) error {
	request := &pb.MemberPromoteRequest{ID: m.numericID()}
	_, err := call(ctx, c, pb.NewClusterClient, pb.ClusterClient.MemberPromote, request)
	return err
}

// Remove takes a member off the list permanently.
func (c Client) Remove(ctx context.Context, m Member) error {
	request := &pb.MemberRemoveRequest{ID: m.numericID()}
	_, err := call(ctx, c, pb.NewClusterClient, pb.ClusterClient.MemberRemove, request)
	return err
}

// Move lists a member at a new address.
func (c Client) Move(ctx context.Context, m Member, to netip.Addr) error {
	request := &pb.MemberUpdateRequest{ID: m.numericID(), PeerURLs: []string{PeerURL(to)}}
	_, err := call(ctx, c, pb.NewClusterClient, pb.ClusterClient.MemberUpdate, request)
	return err
}

func (c Client) status(ctx context.Context) (*pb.StatusResponse, error) {
	return call(ctx, c, pb.NewMaintenanceClient, pb.MaintenanceClient.Status, &pb.StatusRequest{})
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
			status, err := c.At(m.Address()).status(ctx)
			if err != nil && len(members) == 1 && c.Address.IsLoopback() { // a lone member may listen nowhere else
				status, err = c.status(ctx)
			}
			mu.Lock()
			defer mu.Unlock()
			if err == nil && formatID(status.GetHeader().GetMemberId()) == m.ID {
				leaders[m.ID] = formatID(status.GetLeader())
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
