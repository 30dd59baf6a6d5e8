//go:build e2e

package main

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

const (
	etcdDir   = serverDir + "db/etcd"
	tombstone = etcdDir + "/tombstone"
	// In place of SQLite, an etcd in kineDir is copied to sqliteFile every few seconds.
	kineDir    = serverDir + "db/kine"
	sqliteFile = serverDir + "db/state.db"
	database   = "/member/snap/db"
)

// seed has the next etcd in dir found a cluster on a copy of a database.
func seed(dir, content string) {
	write(dir+database, content)
	check(etcd.Detach(dir + database))
}

func (k *k3s) reset() {
	if k.flags.one("server") != "" {
		log.Fatal("cannot perform cluster-reset while server URL is set")
	}
	snapshot := []byte(read(k.flags.one("cluster-reset-restore-path")))
	data, digest := snapshot[:len(snapshot)-sha256.Size], snapshot[len(snapshot)-sha256.Size:]
	if sum := sha256.Sum256(data); !bytes.Equal(sum[:], digest) {
		log.Fatal("the snapshot does not match its digest")
	}
	seed(etcdDir, string(data))
}

// datastore returns once there is a quorum, and says whether it is k3s's etcd.
func (k *k3s) datastore() bool {
	address := netip.MustParseAddr(k.flags.one("node-ip"))
	keys := bootstrap.Authorities{
		"ca.crt": read(tlsDir + "etcd/server-ca.crt"), "ca.key": read(tlsDir + "etcd/server-ca.key"),
	}
	local := etcd.Client{Address: netip.MustParseAddr("127.0.0.1"), TLS: must(keys.ClientTLS("ca"))}
	if exists(tombstone) {
		if k.flags.one("server") == "" {
			log.Fatal("etcd has removed this member, and there is no server to join")
		}
		check(os.Rename(etcdDir, etcdDir+"-backup-"+rand.Text()))
	}
	dir, joining := etcdDir, k.flags.one("server") != "" && !exists(etcdDir+"/member/wal")
	switch isNew := !exists(etcdDir + "/member/wal"); {
	case isNew && !joining && !k.flags.on("cluster-init"):
		if dir = kineDir; !exists(kineDir+"/member/wal") && exists(sqliteFile) {
			seed(kineDir, read(sqliteFile))
		}
		go k.mirror(local)
	case isNew && !joining && exists(sqliteFile):
		seed(etcdDir, read(kineDir+database))
		check(errors.Join(os.Rename(sqliteFile, sqliteFile+".migrated"), os.RemoveAll(kineDir)))
	}
	if !exists(dir + "/name") {
		write(dir+"/name", k.flags.one("node-name")+"-"+strings.ToLower(rand.Text()[:8]))
	}
	name, peer := read(dir+"/name"), etcd.PeerURL(address)
	initial := []string{"initial-cluster=" + name + "=" + peer}
	if joining {
		initial = []string{"initial-cluster-state=existing", "initial-cluster=" + k.becomeMember(local, name, address)}
	}
	pair := k.pairFile("etcd/server-ca", "etcd-server")
	k.start("etcd", "", append(initial, "name="+name, "data-dir="+dir,
		"log-level=error", "listen-client-urls=https://0.0.0.0:2379",
		"advertise-client-urls=https://"+address.String()+":2379",
		"listen-peer-urls="+peer, "initial-advertise-peer-urls="+peer,
		"cert-file="+pair, "key-file="+pair, "client-cert-auth", "trusted-ca-file="+tlsDir+"etcd/server-ca.crt",
		"peer-cert-file="+pair, "peer-key-file="+pair,
		"peer-client-cert-auth", "peer-trusted-ca-file="+tlsDir+"etcd/peer-ca.crt",
		"election-timeout=5000", "heartbeat-interval=500")...)
	k.until("a vote and a quorum", func() error {
		if k.flags.one("server") != "" {
			leader := local.At(netip.MustParseAddr(k.serverHost()))
			members, _ := leader.KnownMembers(k.ctx) // at a cold start the endpoint is silent
			if own, found := members.Find(func(m etcd.Member) bool { return m.IsLearner && m.Address() == address }); found {
				return errors.Join(errors.New("it is a learner"), leader.Promote(k.ctx, own))
			}
		}
		return k.checkToken(local)
	})
	return dir == etcdDir
}

func (k *k3s) becomeMember(local etcd.Client, name string, address netip.Addr) string {
	k.pinnedTo(read(tlsDir + "server-ca.crt"))
	leader := local.At(netip.MustParseAddr(k.serverHost()))
	var initial []string
	k.until("membership in etcd", func() error {
		members, err := leader.Members(k.ctx)
		if _, listed := members.Find(func(m etcd.Member) bool { return m.Address() == address }); err == nil && !listed {
			err = errors.Join(errors.New("it is not listed"), leader.AddLearner(k.ctx, address))
		}
		initial = nil
		for _, m := range members {
			if m.Name != name && strings.HasPrefix(m.Name, k.flags.one("node-name")+"-") {
				log.Fatal("duplicate node name found")
			} else if m.Address() == address {
				m.Name = name
			}
			initial = append(initial, m.String()+"="+m.PeerURLs[0])
		}
		return err
	})
	return strings.Join(initial, ",")
}

// checkToken ties the data to the token that it was first started with.
func (k *k3s) checkToken(local etcd.Client) error {
	token := k.flags.one("token")
	own := fmt.Sprintf("/bootstrap/%.6x", sha256.Sum256([]byte(token[strings.LastIndex(token, ":")+1:])))
	keys, err := local.Keys(k.ctx, "/bootstrap")
	if err == nil && len(keys) == 0 {
		body := must(json.Marshal(map[string][]byte{"key": []byte(own)}))
		_, err = engine.Exchange(k.ctx, &http.Transport{TLSClientConfig: local.TLS.Clone()}, http.MethodPost,
			"https://127.0.0.1:2379/v3/kv/put", nil, body)
	} else if err == nil && keys[0].Name != own {
		log.Fatal("bootstrap data already found and encrypted with different token")
	}
	return err
}

func (k *k3s) mirror(local etcd.Client) {
	for ; k.ctx.Err() == nil; time.Sleep(2 * time.Second) {
		if store.WriteSynced(sqliteFile+".new", func(to io.Writer) error { return local.Snapshot(k.ctx, to) }) == nil {
			check(os.Rename(sqliteFile+".new", sqliteFile))
		}
	}
}
