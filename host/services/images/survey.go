package images

import (
	"context"
	"fmt"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/sdk"
)

// needs is the difference between containerd and some wanted images.
type needs struct {
	// missing are the names that nothing on the device can supply.
	missing []string
	works   []work
	// first says what the first work is for.
	first string
}

func (n *needs) add(fault string, fix work) {
	if len(n.works) == 0 {
		n.first = fmt.Sprintf("image %s %s", fix.image, fault)
	}
	n.works = append(n.works, fix)
}

func (n *needs) status() sdk.Status {
	if len(n.works) > 0 {
		return sdk.Drifted("%s", n.first)
	}
	return sdk.Ready()
}

// survey compares containerd with the images of these normalised names.
func (s *Store) survey(ctx context.Context, found *catalog, names []string, want extent) (*needs, error) {
	all := &needs{}
	for _, name := range names {
		var err error
		if image, ok := found.find(name); ok {
			err = s.surveyCarried(ctx, image, want, all)
		} else if !s.options.Pull {
			err = s.surveyPresent(ctx, name, all)
		}
		if err != nil {
			return nil, s.cannotAsk(err)
		}
	}
	return all, nil
}

func (s *Store) surveyCarried(ctx context.Context, image carried, want extent, all *needs) error {
	listed, list := s.verified.lookUp(imageVersion{image.name, image.Target().Digest, want})
	// Only a caller that is woken by the next event can do with what the last one left.
	if listed && reads.From(ctx) != nil {
		s.changes.Note(ctx, topic{kind: imageRecord, name: digestName(image.name, image.Target().Digest)})
		return nil
	}
	fault, err := s.faultOf(ctx, image)
	runs := fault == ""
	if err == nil && runs && want == complete {
		fault, err = s.lackedBlob(ctx, image.layerBlobs())
	}
	if err != nil {
		return err
	}
	if fault != "" {
		if !runs && want == complete && s.extracts(image) {
			all.add(fault, s.importWork(image, runnable)) // a component that comes to want it joins this work
			runs = true
		}
		fix := s.importWork(image, want)
		fix.canWait = runs
		all.add(fault, fix)
		return nil
	}
	before := len(all.works)
	if err = s.surveyDigestName(ctx, image.name, image.Target(), all); err == nil && len(all.works) == before {
		list()
	}
	return err
}

// faultOf is empty for an image that is [runnable], just as its archive has it.
func (s *Store) faultOf(ctx context.Context, image carried) (string, error) {
	record, err := s.client.ImageService().Get(ctx, image.name)
	switch {
	case err != nil:
		return ifNotFound(err, "is not in containerd")
	case record.Target.Digest != image.Target().Digest:
		return "differs from the one in " + image.from.Path, nil
	case record.Labels[pinnedLabel] != pinned || record.Labels[ownerLabel] != imported:
		return "is not pinned", nil
	}
	if fault, err := s.lackedBlob(ctx, image.documentBlobs()); fault != "" || err != nil {
		return fault, err
	}
	if chain := image.Chain(); len(chain) > 0 {
		top, err := s.snapshots.Stat(ctx, chain[len(chain)-1].String())
		if err != nil {
			return ifNotFound(err, "is not unpacked")
		}
		if top.Labels[layerLabel] == "" {
			return "was unpacked without a sync to disk", nil
		}
	}
	return "", nil
}

func (s *Store) lackedBlob(ctx context.Context, blobs []ocispec.Descriptor) (fault string, _ error) {
	for _, blob := range blobs {
		if _, err := s.client.ContentStore().Info(ctx, blob.Digest); err != nil {
			return ifNotFound(err, "lacks its blob "+blob.Digest.String())
		}
	}
	return "", nil
}

func ifNotFound(err error, fault string) (string, error) {
	if errdefs.IsNotFound(err) {
		return fault, nil
	}
	return "", err
}

// surveyPresent looks at an image that no archive carries: one that an earlier
// release did, or that someone loaded by hand.
func (s *Store) surveyPresent(ctx context.Context, name string, all *needs) error {
	record, err := s.client.ImageService().Get(ctx, name)
	var unpacked, whole bool
	if err == nil {
		image := containerd.NewImage(s.client, record)
		if unpacked, err = image.IsUnpacked(ctx, s.options.Snapshotter); err == nil && !unpacked {
			available, _, _, lost, checkErr := images.Check(ctx, image.ContentStore(), record.Target, image.Platform())
			whole, err = available && len(lost) == 0, checkErr
		}
	}
	switch {
	case err != nil && !errdefs.IsNotFound(err):
		return err
	case !unpacked && !whole:
		all.missing = append(all.missing, name)
	case !unpacked:
		all.add("is not unpacked", s.borrowWork(record))
	case record.Labels[pinnedLabel] != pinned:
		all.add("is not pinned", s.borrowWork(record))
	case record.Labels[ownerLabel] == imported:
		return s.surveyDigestName(ctx, name, record.Target, all)
	}
	return nil
}
