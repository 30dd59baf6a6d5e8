package multus

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

const (
	localName = "multus-node-attachments"
	// localDir is where Multus looks for an attachment that has no config.
	localDir    = "/etc/cni/multus/net.d"
	localPrefix = "keelson-"
)

// localComponent keeps this node's configs of the attachments that have placeholders.
func (all attachments) localComponent() sdk.Component {
	return sdk.Component{
		Name:   localName,
		Roles:  addon.WorkloadRoles(),
		Needs:  []string{sdk.Identity},
		Apply:  all.writeLocal,
		Check:  all.checkLocal,
		Remove: addonkit.Cleanup(attachments{}.writeLocal),
	}
}

func (all attachments) localFiles(ctx context.Context, host *sdk.Host) (map[string][]byte, error) {
	node, err := host.Facts.Node(ctx)
	files := map[string][]byte{}
	for _, a := range all {
		extension := ".conf"
		if len(a.Config.Objects("plugins")) > 0 {
			extension = ".conflist"
		}
		if a.perNode() {
			files[path.Join(localDir, localPrefix+a.Name+extension)] = []byte(a.text(node))
		}
	}
	return files, err
}

func (all attachments) writeLocal(ctx context.Context, host *sdk.Host) error {
	files, err := all.localFiles(ctx, host)
	if err != nil {
		return err
	}
	for file, content := range files {
		if err := host.WriteFile(file, content, 0o644); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(host.Path(localDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var stale []string
	for _, entry := range entries {
		if file := path.Join(localDir, entry.Name()); strings.HasPrefix(entry.Name(), localPrefix) && files[file] == nil {
			stale = append(stale, file)
		}
	}
	return addonkit.RemoveFiles(host, stale...)
}

func (all attachments) checkLocal(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	files, err := all.localFiles(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if status, err := host.CheckFile(ctx, file, files[file]); !status.Ready {
			return status, err
		}
	}
	return sdk.Ready(), nil
}
