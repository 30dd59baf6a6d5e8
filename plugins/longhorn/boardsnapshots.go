package longhorn

import (
	"bytes"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/textfile"
)

var (
	snapshotCRDText        = regexp.MustCompile(`\bname"?:\s*["']?volumesnapshots\.snapshot\.storage\.k8s\.io\b`)
	snapshotControllerText = regexp.MustCompile(`\bimage"?:\s*\S*snapshot-controller\b`)
	snapshotClassText      = regexp.MustCompile(`\bkind"?:\s*["']?VolumeSnapshotClass\b`)
	driverText             = regexp.MustCompile(`\bdriver"?:\s*["']?driver\.longhorn\.io\b`)
)

// snapshotPartsOfBoard finds what the board's own add-on folders have for snapshots,
// since two components cannot define one object differently. It reads them as
// text, since they may be large and contain placeholders. A file that cannot be read
// is for its own component to report.
func snapshotPartsOfBoard(setup *sdk.Setup) (parts snapshotParts) {
	setup.Watch(sdk.ManifestsDir)
	fsys := os.DirFS(setup.Path(sdk.ManifestsDir))
	var walk func(dir string, depth int)
	walk = func(dir string, depth int) {
		entries, _ := fs.ReadDir(fsys, dir)
		for _, entry := range entries {
			ofPlugin := depth == 0 && (entry.Name() == name || slices.Contains(setup.Installed, entry.Name()))
			if textfile.Leftover(entry.Name()) || ofPlugin {
				continue
			}
			file := path.Join(dir, entry.Name())
			if info, err := fs.Stat(fsys, file); err == nil && info.IsDir() && depth <= manifest.MaxFolderDepth {
				setup.Watch(path.Join(sdk.ManifestsDir, file))
				walk(file, depth+1)
			} else if wanted, _ := textfile.Wanted(entry.Name(), entries, ".yaml", ".yml", ".json"); wanted && depth > 0 {
				text, _ := textfile.Read(fsys, file, file, manifest.MaxFileSize)
				parts.note(text)
			}
		}
	}
	walk(".", 0)
	return parts
}

func (p *snapshotParts) note(text []byte) {
	if !bytes.Contains(text, []byte("napshot")) { // far quicker than the patterns
		return
	}
	p.api = p.api || snapshotCRDText.Match(text)
	p.controller = p.controller || snapshotControllerText.Match(text)
	p.class = p.class || (snapshotClassText.Match(text) && driverText.Match(text))
}
