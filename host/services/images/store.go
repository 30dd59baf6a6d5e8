// Package images keeps the container images that a device carries present in
// containerd, and tells what runs there.
package images

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/containerd/v2/defaults"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/hashicorp/go-hclog"
	"github.com/opencontainers/go-digest"
	"google.golang.org/grpc"

	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/services/keylock"
	"keelson.dev/keelson/host/services/watch"
)

const (
	// namespace is the only one that the kubelet sees.
	namespace = "k8s.io"

	// pinnedLabel keeps an image from the kubelet's garbage collection.
	pinnedLabel, pinned = "io.cri-containerd.pinned", "pinned"
	// managedLabel tells CRI that the image has its record by ID already.
	managedLabel, managed = "io.cri-containerd.image", "managed"

	// ownerLabel marks an image as imported by us, and so ours to prune, or as
	// someone else's that we only pinned.
	ownerLabel         = "keelson.dev/image"
	imported, borrowed = "imported", "borrowed"

	// freezeLimit has to cover a sync of the whole filesystem on slow flash,
	// during which nothing can be seen to move.
	freezeLimit = 2 * time.Minute
)

// Options configures a [Store]. Dir and Socket are required.
type Options struct {
	// Dir contains the archives. It and Socket are absolute paths.
	Dir    string
	Socket string
	// InstalledDir, which need not exist, contains further archives. They cannot take a name from those in Dir.
	InstalledDir string
	// Snapshotter must be the one that CRI uses. The default is containerd's.
	Snapshotter string
	// StateDir keeps what compressed archives were found to contain. It may be
	// lost at any time.
	StateDir string
	// Pull leaves the images that no archive carries to the kubelet.
	Pull bool
	Log  hclog.Logger
}

// Store manages the images of one containerd. It implements [sdk.Containers], and
// is safe for concurrent use.
type Store struct {
	options Options
	log     hclog.Logger
	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup

	conn      *grpc.ClientConn
	client    *containerd.Client
	snapshots snapshots.Snapshotter
	// unusable is why there is no client or no watcher.
	unusable error

	changes  reads.Topics[topic]
	verified verified
	watcher  *watch.Watcher
	folder   *folder
	queue    *queue
	lease    lease
	// These keep two imports from working on one archive, blob or layer at once.
	archives      keylock.Map[string]
	blobs, layers keylock.Map[digest.Digest]
}

// New returns at once. containerd and the folder need not be there yet.
func New(options Options) *Store {
	options.Snapshotter = cmp.Or(options.Snapshotter, defaults.DefaultSnapshotter)
	options.Log = cmp.Or(options.Log, hclog.NewNullLogger())
	s := &Store{options: options, log: options.Log}
	s.life, s.end = context.WithCancel(inNamespace(context.Background()))
	s.folder = newFolder(s.life, options)
	s.queue = newQueue(s.life, s.log, func() int { return runtime.GOMAXPROCS(0) }, freezeLimit)
	if s.watcher, s.unusable = watch.New("/"); s.unusable != nil {
		return s
	}
	if s.unusable = s.dial(); s.unusable != nil {
		return s
	}
	s.workers.Go(s.followSocket)
	s.workers.Go(s.followEvents)
	// Reading the archives overlaps with containerd's start.
	s.workers.Go(func() { _, _ = s.folder.catalog(s.life) })
	return s
}

// Close abandons the imports under way. The next store finishes them.
func (s *Store) Close() {
	s.end()
	if s.conn != nil {
		_ = s.conn.Close() // it fails only if closed before
	}
	s.workers.Wait()
	if s.watcher != nil {
		_ = s.watcher.Close()
	}
	s.lease.closeStreams()
}

// Import is an import that is queued or under way.
type Import struct {
	Image string
	// Done and Total count each layer's size twice: stored, and unpacked.
	Done, Total int64
}

// Imports lists the imports, most urgent first.
func (s *Store) Imports() []Import { return s.queue.imports() }

func inNamespace(ctx context.Context) context.Context {
	return namespaces.WithNamespace(ctx, namespace)
}

// begin starts a call that reads containerd.
func (s *Store) begin(ctx context.Context, topics ...topic) (context.Context, error) {
	s.changes.Note(ctx, topic{kind: connection})
	for _, read := range topics {
		s.changes.Note(ctx, read)
	}
	return inNamespace(ctx), s.unusable
}

func (s *Store) cannotAsk(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("ask containerd at %s: %w", s.options.Socket, err)
}
