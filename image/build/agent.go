package build

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"keelson.dev/keelson/image/build/lockfile"
	"keelson.dev/keelson/image/build/oci"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

// agentSource is a release's archive of the control agent's image, or else a checkout's program.
type agentSource struct{ archive, program string }

// addAgent carries the one image that is Keelson's own, if a component names
// it. It returns the needs that are left to gather.
func (b *builder) addAgent(ctx context.Context, n needs) (needs, error) {
	at := slices.Index(n.images, socket.AgentImage)
	if at < 0 || b.omits(socket.AgentImage) {
		return n, nil
	}
	n.images = slices.Delete(n.images, at, at+1)
	archive := b.agent.archive
	if archive == "" {
		if !exists(b.agent.program) {
			return n, fmt.Errorf("the board needs the image %s: run `make build` in Keelson's source, or give a release that has %s", socket.AgentImage, oci.AgentArchive[1:])
		}
		archive = filepath.Join(b.scratch, path.Base(oci.AgentArchive))
		if err := oci.WriteAgent(archive, b.agent.program, b.settings.Arch); err != nil {
			return n, fmt.Errorf("make the image %s: %w", socket.AgentImage, err)
		}
	}
	b.parts.keelson[oci.AgentArchive] = tree.Node{Mode: 0o644, Source: archive}
	return n, b.recordFile(ctx, lockfile.Input{Kind: lockfile.Keelson, Name: path.Base(oci.AgentArchive)}, archive)
}
