package longhorn

import (
	"path"

	"keelson.dev/keelson/sdk"
)

// deviceData names only Longhorn's own entries on a disk, which may hold other files too.
func (n node) deviceData() sdk.DeviceData {
	data := sdk.DeviceData{Paths: []string{homeDir}}
	for _, dir := range n.folders() {
		for _, entry := range []string{"replicas", "backing-images", "engine-binaries", "longhorn-disk.cfg"} {
			data.Paths = append(data.Paths, path.Join(dir, entry))
		}
	}
	return data
}
