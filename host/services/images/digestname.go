package images

import (
	"context"
	"strings"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// digestName is REPOSITORY@DIGEST, which a pull gives an image beside its tag. A
// pod's status reports it, and controllers make further pods from that.
func digestName(name string, target digest.Digest) string {
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil || isDigestName(name) {
		return name
	}
	return named.Name() + "@" + target.String()
}

func isDigestName(name string) bool { return strings.Contains(name, "@") }

// nameByDigest leaves a record that is there already to its owner.
func (s *Store) nameByDigest(ctx context.Context, name string, target ocispec.Descriptor) error {
	if isDigestName(name) {
		return nil
	}
	_, err := s.client.ImageService().Create(ctx, images.Image{
		Name: digestName(name, target.Digest), Target: target,
		Labels: map[string]string{managedLabel: managed, ownerLabel: imported},
	})
	if errdefs.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// surveyDigestName looks at an image that is otherwise in order.
func (s *Store) surveyDigestName(ctx context.Context, name string, target ocispec.Descriptor, all *needs) error {
	byDigest := digestName(name, target.Digest)
	s.changes.Note(ctx, topic{kind: imageRecord, name: byDigest})
	if _, err := s.client.ImageService().Get(ctx, byDigest); !errdefs.IsNotFound(err) {
		return err
	}
	run := func(ctx context.Context, _ *meter) error { return s.nameByDigest(inNamespace(ctx), name, target) }
	all.add("lacks its digest name "+byDigest, work{key: "name " + byDigest, image: name, run: run})
	return nil
}
