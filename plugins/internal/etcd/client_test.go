package etcd_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// listenAsPeer takes etcd's peer port on a random loopback address. The ports
// are fixed, so the address is what keeps tests apart.
func listenAsPeer(t *testing.T) (netip.Addr, net.Listener) {
	address := netip.AddrFrom4([4]byte{127, 1 + rand.N[byte](250), rand.N[byte](250), 1 + rand.N[byte](250)})
	listener, err := net.Listen("tcp", netip.AddrPortFrom(address, etcd.PeerPort).String())
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return address, listener
}

// startEtcd runs a real etcd on the data in dir, as a cluster of one.
func startEtcd(t *testing.T, dir string) etcd.Client {
	program, err := filepath.Abs(filepath.Join(os.Getenv("KEELSON_TEST_PROGRAMS"), "etcd"))
	must(t, err)
	if _, err := os.Stat(program); err != nil && os.Getenv("CI") != "true" {
		t.Skip("$KEELSON_TEST_PROGRAMS has no etcd: run make test, which gets it")
	}
	address, listener := listenAsPeer(t)
	must(t, listener.Close())
	certificate, key, err := bootstrap.Issue(&x509.Certificate{
		IPAddresses: []net.IP{address.AsSlice()}, NotAfter: time.Now().Add(time.Hour),
	}, nil)
	pair := filepath.Join(t.TempDir(), "pair.pem")
	must(t, errors.Join(err, os.WriteFile(pair, slices.Concat(certificate, key), 0o600)))

	clientURL, peerURL := "https://"+netip.AddrPortFrom(address, etcd.ClientPort).String(), etcd.PeerURL(address)
	server := exec.CommandContext(t.Context(), program,
		"--name=one", "--data-dir="+dir, "--unsafe-no-fsync", "--initial-cluster=one="+peerURL,
		"--listen-client-urls="+clientURL, "--advertise-client-urls="+clientURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL,
		"--cert-file="+pair, "--key-file="+pair, "--peer-cert-file="+pair, "--peer-key-file="+pair)
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // the end of the test kills it

	client := etcd.Client{Address: address, TLS: &tls.Config{RootCAs: x509.NewCertPool()}}
	client.TLS.RootCAs.AppendCertsFromPEM(certificate)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if _, err := client.Members(t.Context()); err == nil {
			return client
		} else if time.Now().After(deadline) {
			t.Fatalf("etcd did not start: %v", err)
		}
	}
}

func connect(t *testing.T, client etcd.Client) *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+netip.AddrPortFrom(client.Address, etcd.ClientPort).String(),
		grpc.WithTransportCredentials(credentials.NewTLS(client.TLS)), grpc.WithNoProxy())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestKeysOutliveASnapshotAndARestore(t *testing.T) {
	const count = 70 // more than two pages of Walk
	ctx, client := t.Context(), startEtcd(t, t.TempDir())
	conn := connect(t, client)
	lease, err := pb.NewLeaseClient(conn).LeaseGrant(ctx, &pb.LeaseGrantRequest{TTL: 3600})
	must(t, err)
	puts := []*pb.PutRequest{{Key: []byte("/leased/a"), Lease: lease.ID}, {Key: []byte("/folder/gone")}}
	for i := range count {
		puts = append(puts, &pb.PutRequest{Key: fmt.Append(nil, "/folder/", i), Value: fmt.Append(nil, i)})
	}
	for _, put := range puts {
		_, err := pb.NewKVClient(conn).Put(ctx, put)
		must(t, err)
	}
	var snapshot bytes.Buffer
	must(t, errors.Join(client.Delete(ctx, "/folder/gone"), client.Purge(ctx), client.Snapshot(ctx, &snapshot)))

	dir := t.TempDir()
	file := filepath.Join(dir, "member/snap/db")
	must(t, os.MkdirAll(filepath.Dir(file), 0o700))
	must(t, errors.Join(os.WriteFile(file, snapshot.Bytes(), 0o600), etcd.Detach(file)))
	restored := startEtcd(t, dir)

	walked := 0
	must(t, restored.Walk(ctx, "/folder", func(name string, value []byte) {
		if walked++; name != "/folder/"+string(value) {
			t.Errorf("%s has the value %q", name, value)
		}
	}))
	if walked != count {
		t.Errorf("walked %d keys, want %d", walked, count)
	}
	keys, err := restored.Keys(ctx, "/leased")
	if err != nil || !slices.Equal(keys, []etcd.Key{{Name: "/leased/a", Expires: true}}) {
		t.Errorf("got %v, %v", keys, err)
	}
	must(t, restored.FillLog(ctx, 0))
	status, err := pb.NewMaintenanceClient(connect(t, restored)).Status(ctx, &pb.StatusRequest{})
	if err != nil || status.GetRaftAppliedIndex() <= 10_000 {
		t.Errorf("the log ends at %d: %v", status.GetRaftAppliedIndex(), err)
	}
}

func TestALearnerIsAddedMovedAndRemoved(t *testing.T) {
	ctx, client := t.Context(), startEtcd(t, t.TempDir())
	first, _ := listenAsPeer(t)
	second, _ := listenAsPeer(t)
	must(t, client.AddLearner(ctx, first))
	members, err := client.KnownMembers(ctx)
	must(t, err)
	founder, _ := members.Find(func(m etcd.Member) bool { return m.Name == "one" })
	learner, _ := members.Find(func(m etcd.Member) bool { return m.IsLearner })
	if !founder.Founded("") || learner.Address() != first {
		t.Fatalf("got the members %#v", members)
	}
	if leaders := client.Leaders(ctx, etcd.Members{founder}); leaders[founder.ID] != founder.ID {
		t.Errorf("got the leaders %v", leaders)
	}
	err = client.Promote(ctx, learner)
	if err == nil || !etcd.IsTooSoon(err) || !strings.HasPrefix(err.Error(), "etcd at "+client.Address.String()) {
		t.Errorf("promoting a learner that never ran: %v", err)
	}
	must(t, client.Move(ctx, learner, second))
	members, err = client.Members(ctx)
	if others := members.Addresses(client.Address); err != nil || !slices.Equal(others, []netip.Addr{second}) {
		t.Errorf("after the move, the others are %v: %v", others, err)
	}
	must(t, client.Remove(ctx, learner))
	if members, err = client.Members(ctx); err != nil || len(members) != 1 {
		t.Errorf("after the removal, the members are %v: %v", members, err)
	}
}
