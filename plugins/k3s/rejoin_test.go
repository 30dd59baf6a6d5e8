package k3s

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/plugins/internal/membership"
	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/controlplane"
)

func (n node) edit(change func(*joinState)) {
	must(n.t, store.UpdateWithBackup(n.t.Context(), n.Host(), joinStateFile, change))
}

func (n node) wantToJoin(server string) {
	n.t.Helper()
	if got := n.dropIn(tokenDropIn); !strings.Contains(got, server) || strings.Contains(got, "cluster-init") {
		n.t.Errorf("with no data it would not join %s", server)
	}
}

func TestAFounderWithPeersNeverFoundsAgain(t *testing.T) {
	n, peer := newNode(t, "datastore = 'etcd'"), newAddress()
	n.boot()
	wantText(t, n.dropIn(tokenDropIn), "cluster-init: true")
	n.WriteFile(etcdLog+"/0.wal", "log")
	if n.edit(func(r *joinState) { r.Peers = []netip.Addr{peer} }); n.boot() {
		t.Error("its first peer restarted k3s")
	}
	n.wantToJoin("https://" + peer.String() + ":6443")
}

func TestAServerThatEtcdHasRemovedJoinsAgain(t *testing.T) {
	n := newNode(t, "datastore = 'etcd'")
	n.boot()
	n.WriteFile(etcdLog+"/0.wal", "log")
	n.WriteFile(tombstoneFile, "")
	wantText(t, n.Check(serviceName).Message, "etcd has removed this member")
	wantError(t, n.TryApply(serviceName), "set cluster.endpoint")

	n.Board.Cluster.Endpoint = netip.AddrPortFrom(newAddress(), controlplane.APIPort).String()
	if n.configure(""); !n.boot() || n.has(etcdDir) || !n.has(removedDir+"/member/wal") {
		t.Error("k3s was not started with its data in a backup folder")
	}
	n.wantToJoin(n.Board.Cluster.Endpoint)
	if n.WriteFile(tombstoneFile, ""); !n.boot() {
		t.Error("a k3s that runs with no etcd was not restarted")
	}
}

func TestAServerThatLostItsDataTakesItsOwnPlace(t *testing.T) {
	n, peer, own := newNode(t, "datastore = 'etcd'"), newAddress(), newAddress()
	n.boot()
	n.startEtcd(peer, peer)("cluster/member/add", sdk.Object{"peerURLs": []string{etcd.PeerURL(own)}, "isLearner": true})
	n.Facts.SetNode(sdk.NodeFacts{Name: "b", Address: own})
	n.edit(func(r *joinState) { r.Peers = []netip.Addr{peer} })
	n.reboot("")
	n.boot()
	if q, err := peersQuorum(t.Context(), n.Host(), n.joinState()); len(q.List) != 1 {
		t.Errorf("the members are %v (%v)", q.List, err)
	}
}

// newWorker has joined with a drop-in.
func newWorker(t *testing.T, settings string) (node, bootstrap.Authorities) {
	n, keys, token := newNode(t, ""), newKeys(t), bootstrap.NewToken()
	ca := keys[bootstrap.ClusterCA+".crt"]
	n.Board.Node.Role, n.Board.Cluster.Endpoint = sdk.Worker, netip.AddrPortFrom(newAddress(),
		controlplane.APIPort).String()
	table := "[site]\n" + settings + "\ntoken = '" + string(token) + "'\nca = '''\n" + ca + "'''"
	n.WriteFile(bootstrap.DropInDir+"/site.toml", table)
	n.edit(func(r *joinState) {
		*r = joinState{CA: ca, Token: token, Joined: true, Settings: controlplane.NewClusterSettings(n.Board.Cluster, "")}
	})
	n.configure(table)
	return n, keys
}

func TestAWorkerKeepsTheCertificateThatStandsInForItsToken(t *testing.T) {
	n, keys := newWorker(t, "")
	wantText(t, tokenNote(n.Host(), n.joinState()), "no valid certificate", n.joinState().Token.ID())
	certificate, key, err := keys.Administrator(bootstrap.ClusterCA, time.Now().AddDate(1, 0, 0))
	must(t, err)
	n.WriteFile(kubeletCert, string(certificate))
	n.WriteFile(kubeletKey, string(key))
	n.boot()
	n.WriteFile(kubeletCert, "")
	n.reboot("")
	if n.boot(); !n.has(kubeletCert) || n.ReadFile(kubeletCert) != string(certificate) {
		t.Error("a power cut has cost the certificate")
	}
}

func TestAJoinIsOnTrialUntilK3sRuns(t *testing.T) {
	for _, runs := range []bool{false, true} {
		n, _ := newWorker(t, "give_up_after = '1ns'")
		n.WriteFile(ownDir+"/join-on-trial", "")
		n.WriteFile(serverDir+"/"+nodestate.BackupDir+"/"+nodestate.Standalone+"/db/state.db", "mine")
		if n.boot(); runs {
			n.Converge("kube-apiserver")
		}
		if n.Apply(membership.JoinDeadlineName); n.has(disk().ChangeFile()) == runs {
			t.Errorf("k3s runs: %t, and the join is rolled back: %[1]t", runs)
		}
	}
}

func TestTheGatewayAPIComesOnlyWhenWanted(t *testing.T) {
	for addons, wanted := range map[string]bool{"": false, "'traefik'": true, "'gateway-api-crd'": true} {
		n := newNode(t, "addons = ["+addons+"]")
		n.boot()
		got := n.dropIn(clusterDropIn)
		if strings.Contains(got, "- gateway-api-crd") == wanted ||
			strings.Contains(got, "helm-controller: false") != wanted {
			t.Errorf("with the add-ons [%s]:\n%s", addons, got)
		}
	}
}
