package k3s

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"slices"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/durable"
)

const (
	bootstrapFolder = "/bootstrap"
	// maxRotations is how many a server may have missed.
	maxRotations = 1000
)

// serverToken lets a server join, and encrypts the keys in the datastore.
func (r joinState) serverToken(generation int) string {
	return r.derive(fmt.Sprint("server token ", generation))
}

// pinned is the form of a token that makes k3s trust only this cluster.
func (r joinState) pinned(credentials string) string {
	ca := r.CA
	if r.isServer() {
		ca = r.Keys[bootstrap.ClusterCA+".crt"]
	}
	return fmt.Sprintf("K10%x::%s", sha256.Sum256([]byte(ca)), credentials)
}

// bootstrapKey is where k3s stores what it has encrypted with a token.
func (r joinState) bootstrapKey(generation int) string {
	return fmt.Sprintf("%s/%.6x", bootstrapFolder, sha256.Sum256([]byte(r.serverToken(generation))))
}

// generationIn learns from the datastore which token is in force, so that no secret has to be passed round.
func (r joinState) generationIn(ctx context.Context, member etcd.Client) (int, error) {
	keys, err := member.Keys(ctx, bootstrapFolder)
	for generation := r.Generation + maxRotations; generation > r.Generation && len(keys) > 0; generation-- {
		key := r.bootstrapKey(generation)
		if slices.ContainsFunc(keys, func(k etcd.Key) bool { return k.Name == key }) {
			return generation, nil
		}
	}
	return r.Generation, err
}

// followToken has k3s ask its peers as it starts, since its own copy of the data may be from before the rotation.
func followToken(generation int) func(*joinState) {
	return func(r *joinState) {
		r.Generation, r.Rotating, r.Joined = generation, false, r.Joined || len(r.Peers) > 0
	}
}

// rotate does what "k3s token rotate" does, with no token on a command line. k3s is restarted next.
func (d *driver) rotate(ctx context.Context, host *sdk.Host, r joinState) error {
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return err
	}
	trust, err := r.Keys.ClientTLS(bootstrap.ClusterCA)
	if err != nil {
		return err
	}
	trust.Certificates = nil // k3s wants the token here, and not an administrator
	body, err := json.Marshal(map[string]string{"newToken": r.serverToken(r.Generation + 1)})
	if err != nil {
		return err
	}
	header := http.Header{
		"Authorization": {"Basic " + base64.StdEncoding.EncodeToString([]byte("server:"+r.serverToken(r.Generation)))},
	}
	url := "https://" + netip.AddrPortFrom(node.Address, controlplane.APIPort).String() + "/v1-k3s/token"
	if _, err := engine.Exchange(ctx, &http.Transport{TLSClientConfig: trust},
		http.MethodPut, url, header, body); err != nil {
		return fmt.Errorf("rotate the server token: %w", err)
	}
	return errors.Join(syncDisk(host, credDir), d.update(ctx, host, followToken(r.Generation+1)))
}

// catchUpWithToken comes before a start, which fails with any token but the one in force.
func (d *driver) catchUpWithToken(ctx context.Context, host *sdk.Host, r joinState) error {
	generation := r.Generation
	if q, err := peersQuorum(ctx, host, r); err == nil {
		generation, _ = r.generationIn(ctx, q.Client) // then k3s-datastore finds out
	}
	if r.Rotating {
		// This node's own rotation was cut off. k3s refuses a list of passwords that is newer than the datastore's.
		if err := durable.Remove(host.Path(credDir + "/passwd")); err != nil {
			return err
		}
		if key := r.bootstrapKey(r.Generation + 1); containsKey(host, key, sqliteFile, sqliteLog, etcdFile) {
			generation = max(generation, r.Generation+1)
		}
	}
	if generation == r.Generation {
		return nil
	}
	return d.update(ctx, host, followToken(generation))
}

// containsKey looks for a key in a datastore that is at rest. Both kinds store keys as they are.
func containsKey(host *sdk.Host, key string, files ...string) bool {
	return slices.ContainsFunc(files, func(name string) bool {
		file, err := os.Open(host.Path(name))
		if err != nil {
			return false
		}
		defer func() { _ = file.Close() }()
		for reader := bufio.NewReaderSize(file, 1<<20); ; {
			window, err := reader.Peek(reader.Size())
			if found := bytes.Contains(window, []byte(key)); found || err != nil {
				return found
			}
			_, _ = io.CopyN(io.Discard, reader, int64(len(window)-len(key))) // it is in the buffer
		}
	})
}
