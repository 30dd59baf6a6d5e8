package k3s

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/plan/plantest"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/controlplane"
)

// newAddress is one of loopback's, for a test's own servers at their usual ports.
func newAddress() netip.Addr {
	return netip.AddrFrom4([4]byte{127, byte(1 + rand.N(250)), byte(rand.N(250)), byte(1 + rand.N(250))})
}

func servingPair(t *testing.T, keys bootstrap.Authorities, authority string, address netip.Addr) []byte {
	issuer, err := keys.Load(authority)
	must(t, err)
	certificate, key, err := bootstrap.Issue(&x509.Certificate{
		IPAddresses: []net.IP{address.AsSlice()}, NotBefore: issuer.Leaf.NotBefore, NotAfter: issuer.Leaf.NotAfter,
	}, &issuer)
	must(t, err)
	return append(certificate, key...)
}

// startEtcd runs the real etcd under a name such as k3s gives it, and returns a way to write to it.
func (n node) startEtcd(address, listedAt netip.Addr) (post func(path string, body sdk.Object)) {
	dir, keys := n.t.TempDir(), n.joinState().Keys
	pair, ca, url := filepath.Join(dir, "pair"), filepath.Join(dir, "ca"), "https://"+address.String()+":2379"
	must(n.t, os.WriteFile(pair, servingPair(n.t, keys, bootstrap.EtcdCA, address), 0o600))
	must(n.t, os.WriteFile(ca, []byte(keys[bootstrap.EtcdCA+".crt"]), 0o600))
	server := exec.CommandContext(n.t.Context(), findProgram(n.t, "etcd", `run "make test"`),
		"--name=node-1-0a1b2c3d", "--data-dir="+dir+"/data", "--unsafe-no-fsync",
		"--listen-client-urls="+url, "--advertise-client-urls="+url,
		"--listen-peer-urls="+etcd.PeerURL(address), "--initial-advertise-peer-urls="+etcd.PeerURL(listedAt),
		"--cert-file="+pair, "--key-file="+pair, "--client-cert-auth", "--trusted-ca-file="+ca,
		"--peer-cert-file="+pair, "--peer-key-file="+pair)
	must(n.t, server.Start())
	n.t.Cleanup(func() { _ = server.Wait() })
	post = func(path string, body sdk.Object) {
		trust, err := keys.ClientTLS(bootstrap.EtcdCA)
		must(n.t, err)
		data, err := json.Marshal(body)
		must(n.t, err)
		eventually(n.t, func() error {
			_, err := engine.Exchange(n.t.Context(), &http.Transport{TLSClientConfig: trust}, http.MethodPost, url+"/v3/"+path,
				nil, data)
			return err
		})
	}
	post("kv/put", sdk.Object{"key": []byte(n.joinState().bootstrapKey(0))})
	return post
}

func TestTheDatastoreIsKeptTrue(t *testing.T) {
	old, address := newAddress(), newAddress()
	n := newNode(t, "datastore = 'etcd'")
	n.moveTo(old)
	n.boot()
	r := n.joinState()
	r.Address = old
	must(t, store.WriteJSON(n.Host(), joinStateFile, r))
	n.moveTo(address)
	n.boot()
	post := n.startEtcd(address, old)

	t.Run("a new address", func(t *testing.T) {
		n.Apply(serviceName)
		n.Converge(datastoreName)
		wantText(t, strings.Join(strings.Fields(n.Run("cluster", "members")), " "),
			"node-1 control-plane ready leader "+address.String())
	})
	t.Run("master leases that have lost their lifetime", func(t *testing.T) {
		post("lease/grant", sdk.Object{"ID": 7, "TTL": 3600})
		post("kv/put", sdk.Object{"key": []byte(masterLeases + "/192.0.2.7"), "lease": 7})
		post("kv/put", sdk.Object{"key": []byte(masterLeases + "/" + old.String())})
		n.Converge(datastoreName)
		q, err := localEtcd(t.Context(), n.Host(), r)
		must(t, err)
		if left, err := q.Keys(t.Context(), masterLeases); !slices.Equal(left,
			[]etcd.Key{{Name: masterLeases + "/192.0.2.7", Expires: true}}) {
			t.Errorf("left: %v (%v)", left, err)
		}
	})
	t.Run("a token that another server has rotated", func(t *testing.T) {
		post("kv/put", sdk.Object{"key": []byte(r.bootstrapKey(2))})
		if n.Converge(datastoreName); !n.boot() {
			t.Error("k3s was not restarted")
		}
		wantText(t, n.dropIn(tokenDropIn), r.serverToken(2))
	})
	t.Run("a wiped server takes its predecessor's place", func(t *testing.T) {
		wiped, at := newNode(t, ""), newAddress()
		d := newDriver(&sdk.Setup{Board: memhost.DefaultBoard()}, defaults())
		join := plan.Planner(func(ctx context.Context, host *sdk.Host) (plan.Step, error) {
			if wiped.has(joinStateFile) {
				return plan.Done(), nil
			}
			return d.planServerJoin(ctx, host, joinState{CA: r.CA, Keys: r.Keys, Peers: []netip.Addr{address}})
		})
		wiped.moveTo(at)
		status, err := plantest.Check(t, wiped.Device.Device, join.Check)
		must(t, err)
		wantText(t, status.Message, "a name of its own")

		post("cluster/member/add", sdk.Object{"peerURLs": []string{etcd.PeerURL(at)}, "isLearner": true})
		wiped.Facts.SetNode(sdk.NodeFacts{Name: "b", Address: at})
		must(t, join.Apply(t.Context(), wiped.Host()))
		if q, err := localQuorum(t.Context(), n.Host(), r); len(q.List) != 1 || wiped.joinState().Generation != 2 {
			t.Errorf("the members are %v (%v), and its token is number %d", q.List, err, wiped.joinState().Generation)
		}
	})
}

func TestTheServerTokenIsRotated(t *testing.T) {
	address := newAddress()
	n := newNode(t, "")
	n.moveTo(address)
	n.boot()
	r := n.joinState()
	asked := make(chan string, 1)
	supervisor := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var body struct{ NewToken string }
		_ = json.NewDecoder(request.Body).Decode(&body)
		user, password, _ := request.BasicAuth()
		asked <- fmt.Sprintln(request.Method, request.URL.Path, user, password, body.NewToken)
	}))
	pem := servingPair(t, r.Keys, bootstrap.ClusterCA, address)
	pair, err := tls.X509KeyPair(pem, pem)
	must(t, err)
	must(t, supervisor.Listener.Close())
	supervisor.Listener, err = net.Listen("tcp", netip.AddrPortFrom(address, controlplane.APIPort).String())
	must(t, err)
	supervisor.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	supervisor.StartTLS()
	defer supervisor.Close()

	n.WriteFile(credDir+"/passwd", "old")
	n.Run("k3s", "rotate-token")
	n.Converge(datastoreName)
	wantText(t, <-asked, "PUT /v1-k3s/token server "+r.serverToken(0)+" "+r.serverToken(1))
	n.boot()
	wantText(t, n.dropIn(tokenDropIn), r.serverToken(1))

	// The power goes before k3s has done the next one, and then after.
	n.Run("k3s", "rotate-token")
	for generation := 1; generation <= 2; generation++ {
		n.WriteFile(sqliteFile, strings.Repeat("x", 1<<20-5)+r.bootstrapKey(generation))
		n.reboot("")
		n.boot()
		wantText(t, n.dropIn(tokenDropIn), r.serverToken(generation))
	}
	if n.joinState().Rotating || n.has(credDir+"/passwd") {
		t.Error("the rotation is not over")
	}
}
