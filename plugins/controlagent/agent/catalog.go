package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"keelson.dev/keelson/plugins/controlagent/osupgrade"
	"keelson.dev/keelson/sdk/private/errkind"
)

const (
	maxCatalog     = 4 << 20
	catalogTimeout = 30 * time.Second
)

var errNotListed = errors.New("not in the catalog")

// fetchedCatalog is kept until the spec changes, so that the release does not
// change under a download.
type fetchedCatalog struct {
	osupgrade.Catalog
	at  time.Time
	err error
}

// image returns where this node gets the release.
func (u nodeUpgrade) image(ctx context.Context) (osupgrade.Image, error) {
	spec := u.rollout.Spec
	if spec.Image.URL != "" {
		return spec.Image, nil
	}
	catalog := spec.Catalog
	if catalog.URL != "" {
		fetched := &u.notes[u.rollout.UID].catalog
		if fetched.at.IsZero() || (fetched.err != nil && time.Since(fetched.at) > slowPolls*u.Poll) {
			fetched.Catalog, fetched.err = fetch(ctx, catalog.URL)
			fetched.at = time.Now()
		}
		if catalog = fetched.Catalog; fetched.err != nil {
			return osupgrade.Image{}, fmt.Errorf("cannot read spec.catalog.url: %w", withoutURL(fetched.err))
		}
	}
	device, err := u.Host.Device(ctx)
	if err != nil {
		return osupgrade.Image{}, err
	}
	image, err := catalog.Find(spec.Version, device.Board, device.Arch)
	if err != nil {
		return image, errkind.Mark(err, errNotListed)
	}
	return image, nil
}

// fetch takes the URLs in the file as relative to its own.
func fetch(ctx context.Context, address string) (catalog osupgrade.Catalog, err error) {
	ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return catalog, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return catalog, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return catalog, fmt.Errorf("the server answers %s", response.Status)
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxCatalog)).Decode(&catalog); err != nil {
		return catalog, fmt.Errorf(`it is not JSON like {"images": [...]}, of at most %d MiB: %w`, maxCatalog>>20, err)
	}
	for i, listing := range catalog.Images {
		resolved, err := request.URL.Parse(listing.URL)
		if err != nil || listing.URL == "" {
			return catalog, fmt.Errorf("images[%d] has no valid url", i)
		}
		catalog.Images[i].URL = resolved.String()
	}
	return catalog, nil
}

// withoutURL keeps a token in the query out of the status and the Events.
func withoutURL(err error) error {
	if located, ok := errors.AsType[*url.Error](err); ok {
		return located.Err
	}
	return err
}
