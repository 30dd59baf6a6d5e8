package images

import (
	"context"
	"fmt"
	"slices"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
)

func (s *Store) prune(ctx context.Context, found *catalog, names []string, keep Retention) error {
	unwanted, err := s.unwanted(ctx, found, names, keep)
	if err != nil {
		return s.cannotAsk(err)
	}
	store := s.client.ImageService()
	for _, record := range unwanted {
		if record.Labels[ownerLabel] == borrowed {
			s.log.Info("unpinning an image that is no longer used", "image", record.Name)
			unlabelled := images.Image{Name: record.Name, Target: record.Target}
			_, err = store.Update(ctx, unlabelled, "labels."+pinnedLabel, "labels."+ownerLabel)
		} else {
			s.log.Info("pruning an image that is no longer used", "image", record.Name)
			err = store.Delete(ctx, record.Name, images.DeleteTarget(&record.Target))
		}
		if err != nil && !errdefs.IsNotFound(err) {
			return fmt.Errorf("prune image %s: %w", record.Name, err)
		}
	}
	if found.complete() {
		s.folder.cache.keepOnly(found.archives)
	}
	if len(unwanted) == 0 {
		return nil
	}
	return s.collect(ctx)
}

// unwanted lists our records that nothing refers to. There are none while part
// of the folder cannot be read: it may name them, and could not replace them.
func (s *Store) unwanted(ctx context.Context, found *catalog, names []string, keep Retention) ([]images.Image, error) {
	if !found.complete() {
		return nil, nil
	}
	records, err := s.client.ImageService().List(ctx)
	if err != nil {
		return nil, err
	}
	wanted := map[string]bool{}
	for _, name := range names {
		wanted[name] = true
	}
	for _, name := range found.carriedNames(names) {
		image, _ := found.find(name)
		wanted[image.name], wanted[image.Config.Descriptor.Digest.String()] = true, true
		wanted[digestName(image.name, image.Target().Digest)] = true
	}
	if len(unreferenced(records, wanted)) == 0 || !keep.MayPrune(ctx) {
		return nil, nil
	}
	for _, name := range validNames(keep.Keep(ctx)) {
		wanted[name] = true
	}
	s.changes.Note(ctx, topic{kind: containerRecords})
	if err := s.addUsed(ctx, records, wanted); err != nil {
		return nil, err
	}
	return unreferenced(records, wanted), nil
}

// unreferenced keeps a record by ID or by digest for as long as any name leads to its image.
func unreferenced(records []images.Image, wanted map[string]bool) []images.Image {
	stays := func(record images.Image) bool { return record.Labels[ownerLabel] == "" || wanted[record.Name] }
	named := map[digest.Digest]bool{}
	for _, record := range records {
		if stays(record) || record.Labels[ownerLabel] == borrowed {
			named[record.Target.Digest] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(records), func(record images.Image) bool {
		follows := isID(record.Name) || (isDigestName(record.Name) && record.Labels[ownerLabel] == imported)
		return stays(record) || (follows && named[record.Target.Digest])
	})
}

func isID(name string) bool { return digest.Digest(name).Validate() == nil }

// addUsed adds what containers name, and by ID what they run on: after a retag
// their name means another image.
func (s *Store) addUsed(ctx context.Context, records []images.Image, wanted map[string]bool) error {
	containers, err := s.client.ContainerService().List(ctx)
	if err != nil {
		return err
	}
	beneath := map[string]bool{}
	for _, container := range containers {
		wanted[container.Image] = true
		if container.SnapshotKey == "" {
			continue
		}
		info, err := s.client.SnapshotService(container.Snapshotter).Stat(ctx, container.SnapshotKey)
		if err == nil {
			beneath[info.Parent] = true
		} else if !errdefs.IsNotFound(err) {
			return err
		}
	}
	for _, record := range unreferenced(records, wanted) {
		if !isID(record.Name) {
			continue
		}
		diffIDs, err := containerd.NewImage(s.client, record).RootFS(ctx)
		if err != nil && !errdefs.IsNotFound(err) {
			return err
		}
		wanted[record.Name] = err == nil && beneath[identity.ChainID(diffIDs).String()]
	}
	return nil
}
