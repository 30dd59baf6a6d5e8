package board

import "keelson.dev/keelson/sdk/private/settings"

// Settings is the [build] table. After [Load] its paths are absolute.
type Settings struct {
	Name       string        `toml:"name"`
	Version    string        `toml:"version"`
	Arch       string        `toml:"arch" enum:"amd64,arm64"`
	Init       string        `toml:"init" enum:"systemd,openrc"`
	Kubernetes string        `toml:"kubernetes"`
	Flash      settings.Size `toml:"flash"`
	// Reserve is the flash that logs, etcd and volumes need.
	Reserve settings.Size `toml:"reserve"`
	// Keys are the files of the public keys that may sign the next release.
	Keys []string `toml:"keys"`
	// SparePlugins are carried though they are off, for a device to switch on.
	SparePlugins []string `toml:"spare_plugins"`
	// Plugins maps a vendor's plugin to its executable. The config may name its dist folder instead.
	Plugins map[string]string `toml:"plugins"`
	// Addons maps a component, or a plugin, to its folder of manifests.
	Addons map[string]string `toml:"addons"`
	// Files maps a path of the device to a file or a folder.
	Files    map[string]string `toml:"files"`
	Charts   map[string]Chart  `toml:"charts"`
	Programs Programs          `toml:"programs"`
	K3s      K3s               `toml:"k3s"`
	Images   Images            `toml:"images"`
	OS       OS                `toml:"os"`
}

// Chart is a Helm chart to render into a component.
type Chart struct {
	Chart     string   `toml:"chart"`
	Namespace string   `toml:"namespace"`
	Values    []string `toml:"values"`
	Component string   `toml:"component"`
	// APIVersions are those that other components bring, for a chart that asks.
	APIVersions []string `toml:"api_versions"`
}

// Programs says where containerd, runc and Kubernetes come from.
type Programs struct {
	Dir string `toml:"dir"`
	// Omit lists those that the integrator's root has already.
	Omit []string `toml:"omit" enum:"containerd,containerd-shim-runc-v2,ctr,runc,k3s,kubeadm,kubectl,kubelet"`
}

// K3s says where k3s comes from, for a board that has it as its engine.
type K3s struct {
	// Version is by default the first release for the board's Kubernetes.
	Version string `toml:"version"`
	URL     string `toml:"url"`
	// Dir holds the release's files, in place of a download.
	Dir string `toml:"dir"`
}

// Images says where container images come from.
type Images struct {
	// Extra lists images that no component names.
	Extra []string `toml:"extra"`
	// Omit holds patterns of images that the device gets some other way.
	Omit     []string            `toml:"omit"`
	Archives []string            `toml:"archives"`
	Mirrors  map[string][]string `toml:"mirrors"`
}

// OS is about the Debian root and the disk.
type OS struct {
	Packages []string `toml:"packages"`
	Mirror   string   `toml:"mirror"`
	// Persistent lists further folders to keep on the persistent partition.
	Persistent []string `toml:"persistent"`
	// Kernel is a Debian package, or [NoKernel].
	Kernel      string        `toml:"kernel"`
	KernelArgs  []string      `toml:"kernel_args"`
	Compression string        `toml:"compression" enum:"gzip,xz"`
	SlotSize    settings.Size `toml:"slot_size"`
}

// NoKernel is for a board whose boot loader brings its own.
const NoKernel = "none"

func defaults() Settings {
	return Settings{
		Version: "devel", Reserve: settings.GiB,
		OS: OS{Kernel: "linux-image-" + archMark, Compression: "gzip"},
	}
}
