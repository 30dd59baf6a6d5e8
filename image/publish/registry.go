package publish

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"keelson.dev/keelson/sdk/private/channel"
)

const (
	configType types.MediaType = "application/vnd.keelson.channel.config.v1+json"
	fileType   types.MediaType = "application/vnd.keelson.channel.file.v1.tar"
)

// registry is a store at one tag. The files are that manifest's layers, which keeps them from garbage collection.
type registry struct {
	location channel.Location
	tag      name.Tag
	note     func(string)
}

func openRegistry(location channel.Location, channelName string, note func(string)) (store, error) {
	var options []name.Option
	if location.Scheme == "http" {
		options = append(options, name.Insecure)
	}
	// Parsed with the repository, a host without a dot would be taken for an account on Docker Hub.
	host, err := name.NewRegistry(location.Host, options...)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", location, err)
	}
	return registry{location, host.Repo(location.Path).Tag(channelName), note}, nil
}

func (r registry) options(ctx context.Context) []remote.Option {
	return []remote.Option{
		remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithUserAgent("keelson-image"),
		remote.WithTransport(oneScheme{r.location}),
	}
}

// oneScheme keeps the library from falling back to plain HTTP, as it would for a private address, with the password.
type oneScheme struct{ location channel.Location }

func (o oneScheme) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Host == o.location.Host && request.URL.Scheme != o.location.Scheme {
		return nil, fmt.Errorf("not tried, as the location asks for %s", o.location.Scheme)
	}
	return remote.DefaultTransport.RoundTrip(request)
}

func (r registry) read(ctx context.Context) (stored, error) {
	manifest, err := remote.Get(r.tag, r.options(ctx)...)
	if answer, ok := errors.AsType[*transport.Error](err); ok && answer.StatusCode == http.StatusNotFound {
		return stored{}, fs.ErrNotExist
	} else if err != nil {
		return stored{}, r.explain(err)
	}
	signed, err := channel.FromManifest(manifest.Manifest)
	return stored{signed: signed}, r.explain(err)
}

func (r registry) upload(ctx context.Context, f file) error {
	layer, err := partial.CompressedToLayer(blob{f, r.note})
	if err == nil {
		err = remote.WriteLayer(r.tag.Repository, layer, r.options(ctx)...)
	}
	return r.explain(err)
}

func (r registry) write(ctx context.Context, _ stored, signed []byte, offers []channel.Offer) error {
	config := static.NewLayer([]byte("{}"), configType)
	described, err := partial.Descriptor(config)
	if err != nil {
		return err
	}
	manifest := v1.Manifest{
		SchemaVersion: 2, MediaType: channel.ManifestType, Config: *described, Layers: []v1.Descriptor{},
		Annotations: map[string]string{channel.Annotation: string(signed)},
	}
	for _, offer := range offers {
		manifest.Layers = append(manifest.Layers,
			v1.Descriptor{MediaType: fileType, Size: offer.File.Size, Digest: digestOf(offer)})
	}
	text, err := json.Marshal(manifest)
	if err == nil {
		err = remote.WriteLayer(r.tag.Repository, config, r.options(ctx)...)
	}
	if err == nil {
		err = remote.Put(r.tag, rawManifest(text), r.options(ctx)...)
	}
	return r.explain(err)
}

// delete leaves the blob to the registry's garbage collection, since another channel may share it.
func (registry) delete(context.Context, channel.Offer) error { return nil }

func (r registry) explain(err error) error {
	answer, answered := errors.AsType[*transport.Error](err)
	switch {
	case err == nil:
		return nil
	case answered && (answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden):
		return fmt.Errorf("%s: %w; sign in with `docker login %s`", r.location, err, r.location.Host)
	}
	return fmt.Errorf("%s: %w", r.location, err)
}

type rawManifest []byte

func (m rawManifest) RawManifest() ([]byte, error)      { return m, nil }
func (rawManifest) MediaType() (types.MediaType, error) { return channel.ManifestType, nil }

// blob is a file as a layer. It is opened only if the registry lacks it.
type blob struct {
	file
	note func(string)
}

func (b blob) Digest() (v1.Hash, error)          { return digestOf(b.offer), nil }
func (b blob) Size() (int64, error)              { return b.offer.File.Size, nil }
func (blob) MediaType() (types.MediaType, error) { return fileType, nil }

func (b blob) Compressed() (io.ReadCloser, error) {
	b.note(uploading(b.file))
	return os.Open(b.path)
}

func digestOf(offer channel.Offer) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: offer.File.SHA256}
}
