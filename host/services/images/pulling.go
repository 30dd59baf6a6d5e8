package images

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/containerd/v2/pkg/labels"
	"github.com/containerd/errdefs"
)

// Pulling returns a token that changes while the kubelet's pulls of refs move.
// It is empty if pulling is off, or nothing has arrived for those still absent.
func (s *Store) Pulling(ctx context.Context, refs []string) (token string) {
	if !s.options.Pull || s.unusable != nil {
		return ""
	}
	ctx = inNamespace(ctx)
	blobs, pulled := map[string]bool{}, []string(nil)
	for _, name := range validNames(refs) {
		if _, err := s.client.ImageService().Get(ctx, name); errdefs.IsNotFound(err) {
			known := len(blobs)
			if s.addPulledBlobs(ctx, name, blobs); len(blobs) > known {
				pulled = append(pulled, name)
			}
		}
	}
	if len(blobs) == 0 {
		return ""
	}
	// No progress is the answer when containerd gives none.
	var arriving, stored, layers int64
	ingests, _ := s.client.ContentStore().ListStatuses(ctx)
	for _, ingest := range ingests {
		if _, ours := blobs[ingest.Ref[strings.LastIndexByte(ingest.Ref, '-')+1:]]; ours {
			arriving += ingest.Offset
		}
	}
	for _, isStored := range blobs {
		if isStored {
			stored++
		}
	}
	_ = s.snapshots.Walk(ctx, func(context.Context, snapshots.Info) error { layers++; return nil }, "kind==committed")
	return fmt.Sprintf("%s: pulled %d blobs and %d bytes, %d layers", strings.Join(pulled, ", "), stored, arriving, layers)
}

// addPulledBlobs adds what came from a name's repository, as true, and what that
// refers to. An ingest is known by its digest alone; its manifest ties it to a name.
func (s *Store) addPulledBlobs(ctx context.Context, name string, blobs map[string]bool) {
	registry, rest, _ := strings.Cut(name, "/")
	host, _, _ := strings.Cut(registry, ":")
	repository := rest[:strings.IndexAny(rest, ":@")]
	source := labels.LabelDistributionSource + "." + host
	_ = s.client.ContentStore().Walk(ctx, func(info content.Info) error {
		if !slices.Contains(strings.Split(info.Labels[source], ","), repository) {
			return nil
		}
		blobs[info.Digest.String()] = true
		for key, child := range info.Labels {
			if strings.HasPrefix(key, contentReference) && !blobs[child] {
				blobs[child] = false
			}
		}
		return nil
	}, fmt.Sprintf("labels.%q", source))
}
