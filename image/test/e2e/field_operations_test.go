//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/image/build/oci"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
	"keelson.dev/keelson/sdk/upgrade"
)

// testbed has the nodes that operations are cut on: "solo", "slots", or the site of "a" and "b".
type testbed struct {
	init osimage.Init
	site
	soloOptions []string
	slots       upgradable
	// release counts those that were made for slots.
	release int
	// running has, for each node that exists, the writes that it has acknowledged.
	running map[string][]string
	// kept says that a failure is to be left as it is.
	kept bool
}

func newStage(t *testing.T, init osimage.Init) *testbed {
	s := &testbed{init: init, running: map[string][]string{}}
	s.site = newSite(t, "a=control-plane", "b=control-plane", "w=witness")
	s.soloOptions = append(withPayload(t), "--init", string(init),
		"--add", scenario.File(t, "app.yaml", appManifests())+":"+sdk.ManifestsDir+"/app/")
	s.slots = upgradable{Node: s.node("slots"), releases: scenario.NewReleases(t, s.lab), options: []string{
		"--init", string(init), "--config", scenario.File(t, "board.toml", "[plugins.upgrade]\nsettle = '1s'\n"),
	}}
	return s
}

func (s *testbed) node(name string) scenario.Node { return scenario.Node{Rig: s.lab.Node(name)} }

func (s *testbed) has(name string) bool {
	_, exists := s.running[name]
	return exists
}

func (s *testbed) keepOnly(t *testing.T, names ...string) {
	for name := range s.running {
		if !slices.Contains(names, name) {
			scenario.Must(t, s.lab.Node(name).Down(t.Context()))
			delete(s.running, name)
		}
	}
}

// powerOn boots a node on a blank disk, unless it exists.
func (s *testbed) powerOn(t *testing.T, name string) scenario.Node {
	if s.has(name) {
		return s.node(name)
	}
	switch s.running[name] = nil; name {
	case "solo":
		return scenario.Up(t, s.lab, name, s.soloOptions...)
	case "slots":
		return scenario.Up(t, s.lab, name, s.slots.releases.Options("1.0", s.slots.options...)...)
	}
	node := s.up(t, name, s.init)
	if name == "a" { // the witness never comes
		node.Await(t, "the founder to go ahead", "keelson cluster found --yes")
	}
	return node
}

// settleAndWrite gives even the earliest cut an acknowledged write to lose.
func (s *testbed) settleAndWrite(t *testing.T, node scenario.Node) {
	t.Helper()
	awaitSettled(t, node)
	written := node.Await(t, "a write", `read -r name </proc/sys/kernel/random/uuid
kubectl --server=https://127.0.0.1:6443 create configmap $name --output=jsonpath={.metadata.name}`)
	s.running[node.Rig.Name] = append(s.running[node.Rig.Name], strings.TrimSpace(written))
}

func (s *testbed) readySolo(t *testing.T) scenario.Node {
	s.keepOnly(t, "solo")
	node := s.powerOn(t, "solo")
	s.settleAndWrite(t, node)
	return node
}

// until repeats a script until it succeeds, through reboots.
func until(ctx context.Context, node rig.Node, script string) error {
	for {
		if _, err := node.Run(ctx, "sh", "-ec", script); err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// afterBoot ends an operation with a script, so that cuts do not fall in the ordinary boot that follows.
func afterBoot(id, script string) string {
	return `[ "$(cat /proc/sys/kernel/random/boot_id)" != ` + id + ` ]; ` + script
}

func beforeFirstBoot(t *testing.T, s *testbed) trial {
	s.keepOnly(t)
	node := s.powerOn(t, "solo")
	return trial{
		survivor: node, victims: []scenario.Node{node},
		act:    func(ctx context.Context) error { return until(ctx, node.Rig, "keelson wait") },
		verify: func(t *testing.T) { wantPayloadWhole(t, node) },
	}
}

const (
	payloadImage    = "keelson.dev/lab/payload:1"
	payloadImported = `ctr images check --quiet name==` + payloadImage + ` | grep -q .`
)

// withPayload returns the options of `lab up` for an image that lists its files' checksums.
func withPayload(t *testing.T) []string {
	random, layers := rand.NewChaCha8([32]byte{}), []tree.Tree{{}, {}, {}}
	var sums strings.Builder
	for i := range 300 {
		content := make([]byte, 64<<10)
		_, _ = random.Read(content) // it never fails
		layers[i%len(layers)].Text(fmt.Sprint("/", i), string(content))
		fmt.Fprintf(&sums, "%x  %d\n", sha256.Sum256(content), i)
	}
	layers[0].Text("/sums", sums.String())
	var archive bytes.Buffer
	scenario.Must(t, oci.Image{Name: payloadImage, Entrypoint: "/0", Layers: layers}.WriteArchive(&archive))
	return []string{"--add", scenario.File(t, "payload.tar", archive.String()) + ":" + wellknown.ImagesDir + "/"}
}

func wantPayloadWhole(t *testing.T, node scenario.Node) {
	t.Helper()
	node.Await(t, "the import of "+payloadImage, payloadImported)
	node.Shell(t, `mkdir -p /run/payload; ctr images mount `+payloadImage+` /run/payload
trap 'ctr images unmount --rm /run/payload' EXIT
(cd /run/payload; sha256sum --check --quiet --strict sums >&2)`)
}

// deletePayload freezes the host first, or it would be importing before the layers had gone.
func deletePayload(t *testing.T, node scenario.Node) (thaw string) {
	t.Helper()
	node.Await(t, "the import of "+payloadImage, payloadImported)
	node.Await(t, "the import to release its layers", "! ctr leases list --quiet | grep keelson")
	host := node.Status(t).PID
	node.Shell(t, fmt.Sprintf(`kill -STOP %d
layers() { ctr snapshots list | grep -c Committed; }
before=$(layers) digest=$(ctr images list name==%s | awk 'NR == 2 {print $3}')
ctr images remove --sync $(ctr images list --quiet target.digest==$digest)
echo "$before layers became $(layers)" >&2; [ $(layers) -le $((before - 3)) ]`, host, payloadImage))
	return fmt.Sprint("kill -CONT ", host)
}

func beforeImport(t *testing.T, s *testbed) trial {
	node := s.readySolo(t)
	thaw := deletePayload(t, node)
	node.Run(t, "sync") // or the cut would bring the layers back
	return trial{
		survivor: node, victims: []scenario.Node{node},
		act: func(ctx context.Context) error {
			return until(ctx, node.Rig, thaw+"; until "+payloadImported+"; do sleep 0.05; done")
		},
		verify: func(t *testing.T) { wantPayloadWhole(t, node) },
	}
}

const (
	appObjects = 40
	countApp   = `objects=$(kubectl get configmaps,clusterroles --all-namespaces --selector=app=cut --output=name); ` +
		`echo "$objects" | wc -w`
)

func appManifests() string {
	var text strings.Builder
	for i := range appObjects / 2 {
		fmt.Fprintf(&text, "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: app-%d, namespace: kube-public, "+
			"labels: {app: cut}}}\n", i)
		fmt.Fprintf(&text, "---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: app-%d, "+
			"labels: {app: cut}}}\n", i)
	}
	return text.String()
}

// beforeRemoval wants a removal to be done whole or not at all.
func beforeRemoval(t *testing.T, s *testbed) trial {
	node := s.readySolo(t)
	var acknowledged bool
	return trial{
		survivor: node, victims: []scenario.Node{node},
		act: func(ctx context.Context) error {
			out, err := node.Rig.Run(ctx, "keelson", "remove", "app")
			acknowledged = strings.Contains(out, "removed app")
			return err
		},
		verify: func(t *testing.T) {
			app := awaitComponent(t, node, "app", "to settle", func(scenario.Component) bool { return true })
			t.Logf("app is %s", app.State)
			if acknowledged || app.State != "ready" {
				wantOutput(t, node, countApp, "0")
				node.Shell(t, "keelson resume app; keelson wait app")
			}
			wantOutput(t, node, countApp, fmt.Sprint(appObjects))
		},
	}
}

func beforeRestore(t *testing.T, s *testbed) trial {
	node := s.readySolo(t)
	boot := node.BootID(t)
	// A restore is meant to lose what comes after its snapshot.
	snapshot := node.Shell(t, "touch "+noWrites+"; keelson cluster snapshot")
	node.Shell(t, "kubectl create configmap after-"+boot)
	var acknowledged bool
	return trial{
		survivor: node, victims: []scenario.Node{node},
		act: func(ctx context.Context) error {
			out, err := node.Rig.Run(ctx, "keelson", "cluster", "restore", snapshot)
			if acknowledged = strings.Contains(out, "is scheduled"); err != nil && strings.Contains(err.Error(), "keelson: ") {
				return err // a refusal, not the reboot
			}
			return until(ctx, node.Rig, afterBoot(boot, "keelson wait api-started"))
		},
		verify: func(t *testing.T) {
			later := node.Shell(t, "kubectl get configmap --ignore-not-found --output=name after-"+boot)
			if t.Logf("restored: %t", later == ""); acknowledged && later != "" {
				t.Error("the restore was acknowledged and did not happen")
			}
		},
	}
}

const (
	bothMembers = "a:control-plane+ b:control-plane+"
	oneMember   = "a:control-plane+"
)

func beforeJoin(t *testing.T, s *testbed) trial {
	s.keepOnly(t, "a", "b")
	a := s.powerOn(t, "a")
	if s.has("b") {
		rebootedBy(t, s.node("b"), "keelson cluster leave")
		s.keepOnly(t, "a")
	}
	s.settleAndWrite(t, a)
	awaitMembers(t, a, oneMember)
	b := s.powerOn(t, "b")
	return trial{
		survivor: a, victims: []scenario.Node{b, b, a},
		act: func(ctx context.Context) error { return until(ctx, b.Rig, "keelson wait") },
		verify: func(t *testing.T) {
			awaitSettled(t, b)
			awaitMembers(t, b, bothMembers)
		},
	}
}

// beforeLeave wants a member to end up inside the cluster or outside it, and the cluster to keep its quorum.
func beforeLeave(t *testing.T, s *testbed) trial {
	// It joined blank, so it has no cluster of its own to go back to.
	const hasLeft = "keelson why | grep -q 'has left a cluster'"
	s.keepOnly(t, "a", "b")
	a, b := s.powerOn(t, "a"), s.powerOn(t, "b")
	awaitSettled(t, b)
	s.settleAndWrite(t, a)
	boot, cluster := b.BootID(t), a.Shell(t, clusterID)
	var acknowledged bool
	return trial{
		survivor: a, victims: []scenario.Node{b},
		act: func(ctx context.Context) error {
			out, err := b.Rig.Run(ctx, "keelson", "cluster", "leave")
			if acknowledged = strings.Contains(out, "is leaving"); err != nil && strings.Contains(err.Error(), "keelson: ") {
				return err
			}
			return until(ctx, b.Rig, afterBoot(boot, hasLeft))
		},
		verify: func(t *testing.T) {
			stayed := b.Await(t, "b to have left, or to be ready", hasLeft+" || { keelson status >&2 && echo stayed; }") != ""
			if t.Logf("b stayed: %t", stayed); stayed && acknowledged {
				t.Error("leaving was acknowledged and did not happen")
			}
			if stayed {
				awaitSettled(t, b)
				wantOutput(t, b, clusterID, cluster)
				awaitMembers(t, a, bothMembers)
				return
			}
			awaitMembers(t, a, oneMember)
			s.keepOnly(t, "a")
		},
	}
}

// beforeUpgrade wants an upgrade that was accepted to end committed, however often it must begin again.
func beforeUpgrade(t *testing.T, s *testbed) trial {
	s.keepOnly(t, "slots")
	node := s.powerOn(t, "slots")
	s.slots.releases.ServeTo(t, node)
	s.release++
	release := s.slots.release(t, fmt.Sprint("1.", s.release), "--pad", "32")
	s.settleAndWrite(t, node)
	s.slots.start(t, release)
	committed := fmt.Sprintf(`sleep 0.5; keelson upgrade --json | jq -e '.version == %q and .phase == %q'`,
		release.Version, upgrade.Committed)
	return trial{
		survivor: node, victims: []scenario.Node{node},
		act: func(ctx context.Context) error { return until(ctx, node.Rig, committed) },
		verify: func(t *testing.T) {
			node.Await(t, "release "+release.Version+" to be committed", "keelson upgrade >&2 || true; "+committed)
			wantOutput(t, node, "jq -r .version "+upgrade.ReleaseFile, release.Version)
			awaitSettled(t, node)
		},
	}
}
