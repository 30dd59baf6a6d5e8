package node

import (
	"cmp"
	"os"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// persistentPathsFile is in a root whose first process makes missing SSH host keys, if it lists their folder.
const persistentPathsFile = "/usr/share/keelson/persistent-paths"

// dataComponent declares what a factory reset erases of containerd, CNI, the logs and the board's own folders.
func dataComponent(setup *sdk.Setup, c config) sdk.Component {
	store := path.Clean(cmp.Or(sdk.Object(c.Containerd).String("root"), containerdRoot))
	data := sdk.DeviceData{
		Paths: slices.Concat(c.DataFolders, []string{
			path.Join(store, "io.containerd.*"), path.Join(store, ".set-aside"), containerdRoot,
			cniState, "/etc/cni/net.d/*kubeconfig*", "/etc/cni/net.d/*.d",
		}),
		Logs: []string{"/var/log/*", "/var/log/journal", "/var/lib/systemd/coredump", "/var/lib/systemd/pstore"},
	}
	// Any other root may not make new ones, and nobody could log in again.
	persistent, _ := os.ReadFile(setup.Path(persistentPathsFile))
	if slices.Contains(strings.Fields(string(persistent)), "/etc/ssh") {
		data.Paths = append(data.Paths, "/etc/ssh/ssh_host_*")
	}
	return sdk.Component{Name: "node-data", BestEffort: true, Contributions: []sdk.Contribution{data.Contribution()}}
}
