package build

import (
	"slices"

	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/debian"
	"keelson.dev/keelson/image/build/osimage"
)

// pluginPackages is what one of Keelson's plugins needs from Debian.
type pluginPackages struct {
	packages []string
	// disabled are the services that those packages would start at boot, beside the plugin's own.
	disabled []string
}

func packagesByPlugin() map[string]pluginPackages {
	return map[string]pluginPackages{
		"backup":  {packages: []string{"ca-certificates", "openssh-client", "restic"}},
		"channel": {packages: []string{"ca-certificates"}},
		"disks":   {packages: []string{"e2fsprogs"}},
		"login":   {[]string{"openssh-server"}, []string{"ssh", "sshd", "sshd-keygen"}},
		"network": {
			[]string{"dbus", "modemmanager", "network-manager", "wpasupplicant"},
			[]string{
				"ModemManager", "NetworkManager", "NetworkManager-dispatcher", "NetworkManager-wait-online",
				"network-manager", "wpa_supplicant",
			},
		},
		"report": {packages: []string{"ca-certificates"}},
		"time":   {[]string{"chrony"}, []string{"chrony", "chronyd"}},
		"tunnel": {packages: []string{"openssh-client"}},
	}
}

// withPluginPackages adds the programs that the board's plugins configure.
func withPluginPackages(request debian.Request, s board.Settings) debian.Request {
	for _, name := range s.CarriedPlugins() {
		if s.Plugins[name] != "" {
			continue // it is a vendor's
		}
		needs := packagesByPlugin()[name]
		request.Packages = union(request.Packages, needs.packages)
		request.Disabled = union(request.Disabled, needs.disabled)
	}
	// ModemManager depends on a login manager, and Debian's default one would replace OpenRC with systemd.
	if osimage.Init(s.Init) == osimage.OpenRC && slices.Contains(request.Packages, "modemmanager") {
		request.Packages = union(request.Packages, []string{"libpam-elogind"})
		request.Disabled = union(request.Disabled, []string{"elogind"})
	}
	return request
}
