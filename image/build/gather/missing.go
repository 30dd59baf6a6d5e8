package gather

import (
	"context"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	"github.com/opencontainers/go-digest"
)

// Missing returns those of the normalised names that none of the archives carries.
func Missing(ctx context.Context, platform string, archives, names []string) ([]string, error) {
	parsed, err := platforms.Parse(platform)
	if err != nil {
		return nil, err
	}
	local, err := scanArchives(ctx, archives, parsed)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, pin, _ := strings.Cut(name, "@")
		_, ok, _ := local.find(name, digest.Digest(pin))
		return ok
	}), nil
}
