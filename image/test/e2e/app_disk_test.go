//go:build e2e

package e2e

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"

	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/scenario"
)

const (
	diskImage = "example.com/shop-disk:1"
	// diskReader has the disk's image as CDI's importer pod has: as a container's root, for a user that is not root.
	diskReader = `{apiVersion: v1, kind: Pod, metadata: {name: importer}, spec: {
  securityContext: {runAsUser: 107},
  volumes: [{name: shared, image: {reference: "example.com/shop:stable"}}],
  containers: [{name: server, image: "` + diskImage + `", command: [/shared/probe, sleep],
    volumeMounts: [{name: shared, mountPath: /shared}]}]}}`
	database = `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: "example.com/shop:stable", args: [%s],
    readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}}]}}}}`
)

// countingWriter counts what a server sends.
type countingWriter struct {
	http.ResponseWriter
	sent *atomic.Int64
}

func (w countingWriter) Write(data []byte) (int, error) {
	written, err := w.ResponseWriter.Write(data)
	w.sent.Add(int64(written))
	return written, err
}

// TestAppWithADisk downloads a machine's disk of DISK_MIB, which does not compress, through a power cut.
func TestAppWithADisk(t *testing.T) {
	scenario.Soak(t)
	size := int64(numberFrom(t, "DISK_MIB", "400")) << 20
	s, lab := newShop(t, fmt.Sprintf("[plugins.manifests]\ndownload_rate = '%dMB'\n", size/8e6)), scenario.NewLab(t)
	node := scenario.Up(t, lab, "n1", s.freeze(t)...)
	disk, err := os.Create(filepath.Join(scenario.BigFolder(t), "disk.raw"))
	scenario.Must(t, err)
	sum := sha256.New()
	_, err = io.CopyN(io.MultiWriter(disk, sum), rand.NewChaCha8([32]byte{}), size)
	scenario.Must(t, errors.Join(err, disk.Close()))
	source := fixture.AppVersion{Word: "two", Component: quickSettle, More: diskReader}
	bundle := s.pack(t, source, "1.1", "supplier", "--disk", diskImage+"="+disk.Name())

	var sent atomic.Int64
	server := scenario.NewReleases(t, lab)
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.ServeFile(countingWriter{w, &sent}, r, bundle)
	})
	server.ServeTo(t, node)
	const url = "http://127.0.0.1:8077/shop.app"
	awaitShop(t, node, "1.0 image ready", "one")
	node.Wait(t, "app-store")

	scenario.Step(t, "a full disk changes nothing", func(t *testing.T) {
		before := node.Shell(t, appState)
		node.Shell(t, fmt.Sprintf("fallocate -l $(($(df -B1 --output=avail /var | tail -1) - %d)) /var/full", 2*size+1<<30))
		wantRefused(t, node, "keelson app install "+url, "more room")
		wantOutput(t, node, "rm /var/full; "+appState, before)
	})
	scenario.Step(t, "the download goes on by itself after a power cut", func(t *testing.T) {
		install := node.Rig.Command(t.Context(), "keelson", "app", "install", url)
		scenario.Must(t, install.Start())
		node.Await(t, "half of the disk", fmt.Sprintf("find /var/lib/keelson/apps/blobs -size +%dc | grep part", size/2))
		node.Cut(t)
		_ = install.Wait() // it went with the node
		node.Up(t)
		awaitShop(t, node, "1.1 bundle ready", "two")
		peak, err := strconv.ParseInt(node.Shell(t, `awk '/VmHWM/ {print $2}' \
			/proc/$(keelson status --json | jq '.plugins[] | select(.name == "manifests").pid')/status`), 10, 64)
		scenario.Must(t, err)
		t.Logf("the server sent %d MiB for a disk of %d, and the plugin's peak was %d MiB", sent.Load()>>20, size>>20, peak>>10)
		if sent.Load() > size*5/4 || peak<<10 > 100<<20 {
			t.Error("the download began again, or was held in memory")
		}
	})
	scenario.Step(t, "a pod reads the disk as CDI does", func(t *testing.T) {
		wantOutput(t, node, `root=/proc/$(pgrep -f '^/shared/probe sleep')/root
			ls $root/disk; stat -c '%u %a' $root/disk/disk.img; sha256sum <$root/disk/disk.img`,
			fmt.Sprintf("disk.img\n107 444\n%x  -", sum.Sum(nil)))
	})
	withDatabase := func(t *testing.T, version, args, component string) string {
		more := diskReader + "\n---\n" + fmt.Sprintf(database, args)
		return s.forge(t, bundle, fixture.AppVersion{Word: "two", Component: component, More: more}, version)
	}
	scenario.Step(t, "a StatefulSet goes back too", func(t *testing.T) {
		installApp(t, node, withDatabase(t, "1.2", "serve, db", quickSettle))
		wantRefused(t, node, "timeout 120 keelson app install "+put(t, node, withDatabase(t, "1.3", "sleep", quickStall)),
			"went back to 1.2")
		awaitShop(t, node, "1.2 bundle ready", "two")
	})
	scenario.Step(t, "a version that cannot be undone stays", func(t *testing.T) {
		final := put(t, node, withDatabase(t, "1.4", "sleep", quickStall+"rollback = false\n"))
		wantRefused(t, node, "timeout 120 keelson app install "+final, "no version that it may go back to")
		wantRefused(t, node, "keelson app rollback shop", "cannot be rolled back")
		awaitShop(t, node, "1.4 bundle failed", "two")
	})
}
