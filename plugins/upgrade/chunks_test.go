package upgrade

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"keelson.dev/keelson/plugins/internal/sitefiles"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/download/chunks"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

const (
	// Release 2.0 has this many bytes more than 1.0, in two places.
	newBytes = 200_000
	// overhead allows for the heads, the index, and the chunks on both sides of each change.
	overhead = 400_000
)

// small is a release with an index, and a server that counts what it sends.
type small struct {
	upgrade.Request
	root, file []byte
	served     atomic.Int64
	// meddle may answer in place of the server.
	meddle atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

func (n *node) offerSmall() *small {
	n.Facts.SetOutput(sdk.EngineFiles, sdk.OutputKubeconfig, "/kubeconfig")
	added := make([]byte, newBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(added) // it never fails
	root := slices.Concat(rootOf(release("2.0")), added[:newBytes/2], noise()[:1<<20], added[newBytes/2:])
	index, err := chunks.NewIndex(bytes.NewReader(root))
	n.must(err)
	s := &small{root: root, file: n.pack(release("2.0"), func(r *artifact.Recipe) {
		r.Root, r.Index = bytes.NewReader(root), index.Bytes()
	})}
	s.Request = n.serve("2.0", func(w http.ResponseWriter, r *http.Request) {
		if meddle := s.meddle.Load(); meddle == nil || !(*meddle)(w, r) {
			content(s.file)(counter{w, &s.served}, r)
		}
	})
	s.StageOnly, s.SHA256 = true, fmt.Sprintf("%x", sha256.Sum256(s.file))
	return s
}

func (s *small) before(meddle func(http.ResponseWriter, *http.Request) bool) { s.meddle.Store(&meddle) }

type counter struct {
	http.ResponseWriter
	bytes *atomic.Int64
}

func (c counter) Write(data []byte) (int, error) {
	c.bytes.Add(int64(len(data)))
	return c.ResponseWriter.Write(data)
}

func (n *node) wantStaged(s *small, leastServed, mostServed int) {
	n.Helper()
	n.await(upgrade.Staged, "")
	if !strings.HasPrefix(n.ReadFile(slotsDir+"b"), string(s.root)+"\x00") {
		n.Error("slot b does not have the root alone")
	}
	if served := int(s.served.Swap(0)); served < leastServed || served > mostServed {
		n.Errorf("the server sent %d of %d bytes, want %d to %d", served, len(s.file), leastServed, mostServed)
	}
}

func TestOnlyWhatTheRunningSlotLacksIsFetched(t *testing.T) {
	t.Parallel()
	n := newNode(t, "download_rate = '10MB'").boot()
	s := n.offerSmall()
	n.start(s.Request)
	n.wantStaged(s, newBytes, newBytes+overhead)
	s.StageOnly = false
	n.Facts.DeleteOutput(sdk.EngineFiles, sdk.OutputKubeconfig)
	n.upgradeTo(s.Request)
}

func TestAServerWithoutRangesSendsTheReleaseOnce(t *testing.T) {
	t.Parallel()
	n := newNode(t, "").boot()
	s := n.offerSmall()
	var requests atomic.Int64
	s.before(func(_ http.ResponseWriter, r *http.Request) bool {
		requests.Add(1)
		r.Header.Del("Range")
		return false
	})
	n.start(s.Request)
	if n.wantStaged(s, len(s.file), 3*len(s.file)); requests.Load() != 3 {
		t.Errorf("it made %d requests, and not one each for the head, to try a range and for the file", requests.Load())
	}
}

func TestAServerThatHonoursOnlySomeRangesIsNotAskedForEachChunk(t *testing.T) {
	t.Parallel()
	n := newNode(t, "").boot()
	s := n.offerSmall()
	var ignored atomic.Int64
	s.before(func(_ http.ResponseWriter, r *http.Request) bool {
		if !strings.HasPrefix(r.Header.Get("Range"), "bytes=0-") {
			ignored.Add(1)
			r.Header.Del("Range")
		}
		return false
	})
	n.start(s.Request)
	if n.await(upgrade.Staged, ""); ignored.Load() != 1 {
		t.Errorf("it asked for %d parts, each of which came with all before it", ignored.Load())
	}
}

func TestChunksResumeFromAnyByte(t *testing.T) {
	t.Parallel()
	resumeAfterACut(t, "")
}

func TestChunksResumeFromAFileThatEndsInZeros(t *testing.T) {
	t.Parallel()
	resumeAfterACut(t, strings.Repeat("\x00", 4096))
}

func resumeAfterACut(t *testing.T, unwritten string) {
	n := newNode(t, "").boot()
	s := n.offerSmall()
	lastChange := len(s.root) - newBytes/2
	s.before(func(w http.ResponseWriter, r *http.Request) bool {
		var offset int
		_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d", &offset) // every request has one
		failing := offset > lastChange-128<<10 && offset < len(s.root)
		if failing {
			w.WriteHeader(http.StatusBadGateway)
		}
		return failing
	})
	n.start(s.Request)
	n.await(upgrade.Downloading, "502 Bad Gateway; trying again")
	n.off()
	kept := n.ReadFile(downloadFile)
	n.WriteFile(downloadFile, kept[:len(kept)-1000]+unwritten) // in the middle of a chunk
	s.meddle.Store(nil)
	s.served.Store(0)
	n.boot().wantStaged(s, newBytes/2, newBytes/2+overhead/2)
}

func TestADamagedSmallReleaseChangesNothing(t *testing.T) {
	t.Parallel()
	n := newNode(t, "").boot()
	s := n.offerSmall()
	head, err := artifact.ParseHead(s.file)
	n.must(err)
	damaged := func(inRoot int) []byte {
		file := bytes.Clone(s.file)
		file[len(head.Bytes)+inRoot]++
		return file
	}
	for why, file := range map[string][]byte{
		"of its root is not the signed one": damaged(len(s.root) - 1),
		"its index is not the signed one":   damaged(len(s.root) + 2000),
		"is truncated":                      s.file[:len(s.root)],
		"read the release's index":          n.pack(release("2.0"), func(r *artifact.Recipe) { r.Index = []byte("none") }),
	} {
		n.start(n.serve("2.0", content(file)))
		n.await(upgrade.Refused, why)
		n.eventually("the download to be deleted", func() bool {
			indexes, _ := os.ReadDir(n.Path(indexDir))
			_, err := os.Stat(n.Path(downloadFile))
			return err != nil && len(indexes) == 0
		})
		if strings.Trim(n.ReadFile(slotsDir+"b"), "\x00") != "" {
			t.Fatalf("a release that was refused for %q has changed the slot", why)
		}
	}
}

func TestARolloutStaysOffAMeteredLink(t *testing.T) {
	t.Parallel()
	n := newNode(t, "").boot()
	s := n.offerSmall()
	n.Facts.SetOutput(networkComponent, meteredOutput, "true")
	s.By = "OSUpgrade site"
	n.start(s.Request)
	n.await(upgrade.Downloading, "metered backup link")
	if served := s.served.Load(); served != usualHead {
		t.Errorf("it has fetched %d bytes", served)
	}
	n.Facts.SetOutput(networkComponent, meteredOutput, "false")
	n.await(upgrade.Staged, "")

	n.Facts.SetOutput(networkComponent, meteredOutput, "true")
	_, err := n.keelson("--cancel")
	n.must(err)
	_, err = n.keelson(s.URL, "--stage-only") // a person may
	n.must(err)

	_, err = n.keelson("--cancel")
	n.must(err)
	s.AllowMetered = true
	n.start(s.Request)
	n.await(upgrade.Staged, "")
}

// asMember gives a node a name, a Node, and a loopback address of its own, where no other test takes its port.
func (n *node) asMember(name string) *node {
	free, err := net.Listen("tcp", fmt.Sprintf("127.0.0.%d:0", name[0]))
	n.must(err)
	address := netip.MustParseAddrPort(free.Addr().String())
	n.must(free.Close())
	n.exchange = sitefiles.New(exchangeName, address.Port())
	n.Facts.SetNode(sdk.NodeFacts{Name: name, Address: address.Addr()})
	n.Facts.SetOutput(sdk.EngineFiles, sdk.OutputKubeconfig, "/kubeconfig")
	n.Kube.Put(sdk.Object{"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{
		"name": name, "annotations": sdk.Object{socket.BoardAnnotation: "gateway", socket.ReleaseAnnotation: "1.0"},
	}})
	n.Kube.SetCondition(sdk.NodeRef(name), "Ready", "True")
	n.boot()
	n.Cleanup(func() { _ = n.Component(exchangeName).Stop(n.T.Context(), n.Host()) })
	return n
}

// meet does what the nodes' hosts and their one API would.
func meet(nodes map[string]*node) {
	for range 3 {
		for _, n := range nodes {
			for name, other := range nodes {
				n.Kube.Put(other.Kube.Object(sdk.NodeRef(name)))
			}
			n.must(n.Component(exchangeName).Apply(n.T.Context(), n.Host()))
		}
	}
}

func TestASiteDownloadsOnce(t *testing.T) {
	t.Parallel()
	site := map[string]*node{}
	for _, name := range []string{"a", "b", "c"} {
		site[name] = newNode(t, "").asMember(name)
		site[name].WriteFile(upgrade.KeysDir+"/release.pub", site["a"].ReadFile(upgrade.KeysDir+"/release.pub"))
	}
	a, b, c := site["a"], site["b"], site["c"]
	s := a.offerSmall()
	a.start(s.Request)
	a.wantStaged(s, newBytes, newBytes+overhead)

	meet(site)
	b.start(s.Request)
	b.wantStaged(s, usualHead, 2*usualHead)

	t.Log("neither a damaged copy nor a node that does not answer keeps the release from a node")
	meet(site)
	a.WriteFile(slotsDir+"b", strings.Repeat("x", slotSize))
	b.must(b.Component(exchangeName).Stop(t.Context(), b.Host()))
	c.start(s.Request)
	c.wantStaged(s, newBytes, newBytes+2*overhead)

	t.Log("once all run it, none offers it")
	for name, n := range site {
		n.Kube.Edit(sdk.NodeRef(name), func(node sdk.Object) {
			node.Set("2.0", "metadata", "annotations", socket.ReleaseAnnotation)
		})
	}
	meet(site)
	published := annotation(a.Kube.Object(sdk.NodeRef("a")), "keelson.dev/"+exchangeName)
	if strings.Contains(published, "files") {
		t.Errorf("it publishes %s", published)
	}
}
