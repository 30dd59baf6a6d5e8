//go:build e2e

package scenario

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// releasesAddress is the same on every node, each of which has its own loopback.
const releasesAddress = "127.0.0.1:8077"

// Releases makes releases, signs them with a key of its own, and serves them to nodes.
type Releases struct {
	// Handler serves the releases. A scenario may wrap it before [Releases.ServeTo].
	Handler http.Handler

	lab      rig.Lab
	dir, key string
}

// Release is one that has been made.
type Release struct {
	Version, URL, SHA256 string
	// File is on this machine.
	File string
}

// NewReleases makes a key.
func NewReleases(t *testing.T, lab rig.Lab) *Releases {
	t.Helper()
	r := &Releases{lab: lab, dir: BigFolder(t), key: filepath.Join(t.TempDir(), "release")}
	r.Handler = http.FileServer(http.Dir(r.dir))
	Must(t, run.Quiet(lab.Tool(t.Context(), "key", r.key)))
	return r
}

// Key returns the private key's file.
func (r *Releases) Key() string { return r.key + ".key" }

// Options returns those of `lab up` for an image of this version that trusts the key.
func (r *Releases) Options(version string, more ...string) []string {
	return append([]string{
		"--release", version, "--add", r.key + artifact.PublicSuffix + ":" + upgrade.KeysDir + "/",
	}, more...)
}

// Make builds a release, with options of `lab up` and of `lab release`. Its
// config's file must be named as the node's is, since that names the board.
func (r *Releases) Make(t *testing.T, version string, options ...string) Release {
	t.Helper()
	name := version + ".keelson"
	release := Release{Version: version, URL: "http://" + releasesAddress + "/" + name, File: filepath.Join(r.dir, name)}
	args := slices.Concat([]string{"release", "--key", r.Key(), "--out", release.File}, r.Options(version, options...))
	Must(t, run.Quiet(r.lab.Command(t.Context(), args...)))
	content, err := os.ReadFile(release.File)
	Must(t, err)
	release.SHA256 = fmt.Sprintf("%x", sha256.Sum256(content))
	return release
}

// ServeTo has each release's URL answer on these nodes, through all their
// boots, until the test ends.
func (r *Releases) ServeTo(t *testing.T, nodes ...Node) {
	t.Helper()
	for _, node := range nodes {
		ended, handler := make(chan struct{}), r.Handler
		go func() {
			defer close(ended)
			serveThroughBoots(t.Context(), node.Rig, handler)
		}()
		t.Cleanup(func() { <-ended })
	}
}

func serveThroughBoots(ctx context.Context, node rig.Node, handler http.Handler) {
	server, serving := &http.Server{}, 0
	defer func() { _ = server.Close() }()
	for ctx.Err() == nil {
		if summary, err := node.Summary(ctx); err == nil && summary.PID != serving {
			_ = server.Close() // or its sockets would keep the last boot's network alive
			if listener, err := rig.ListenInside(ctx, summary.PID, releasesAddress); err == nil {
				server, serving = &http.Server{Handler: handler, ReadHeaderTimeout: Limit}, summary.PID
				go func(server *http.Server) { _ = server.Serve(listener) }(server)
			}
		}
		time.Sleep(time.Second)
	}
}

// AwaitUpgrade returns the status of the node's upgrade once it is of this
// version and in this phase. Any other phase that is final ends the test.
func (n Node) AwaitUpgrade(t *testing.T, version string, phase upgrade.Phase) upgrade.Status {
	t.Helper()
	var status upgrade.Status
	Eventually(t, fmt.Sprintf("release %s to be %s on %s", version, phase, n.Rig.Name), func(ctx context.Context) error {
		out, runErr := n.Rig.Run(ctx, "keelson", "upgrade", "--json")
		status = upgrade.Status{}
		if err := json.Unmarshal([]byte(out), &status); err != nil {
			return errors.Join(runErr, err)
		}
		if status.Version != version ||
			(status.Phase != phase && !status.Phase.Failed() && status.Phase != upgrade.Committed) {
			return fmt.Errorf("the status is: %s", status)
		}
		return nil
	})
	if status.Phase != phase {
		t.Fatalf("waited for %s, and the upgrade has ended as %s", phase, status)
	}
	return status
}
