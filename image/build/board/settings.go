package board

import (
	"slices"

	"keelson.dev/keelson/sdk/private/settings"
)

// Settings is the [build] table. After [Load] its paths are absolute, and each of Plugins is a program.
type Settings struct {
	Name         string        `toml:"name" doc:"The board's name, from which the disk's UUIDs follow. By default the config's file name, or its folder's name for config.toml."`
	Version      string        `toml:"version" doc:"The release's version. By default devel."`
	Arch         string        `toml:"arch" enum:"amd64,arm64" doc:"The device's architecture. By default the workstation's."`
	Init         string        `toml:"init" enum:"systemd,openrc" doc:"The init system. By default systemd."`
	Kubernetes   string        `toml:"kubernetes" doc:"The Kubernetes version. By default the newest that this keelson-image pins."`
	Flash        settings.Size `toml:"flash" doc:"The size of the device's storage. If set, the build fails unless an upgrade fits."`
	Reserve      settings.Size `toml:"reserve" doc:"How much of the device's storage logs, etcd and volumes need. By default 1GiB."`
	Keys         []string      `toml:"keys" doc:"The files of the public keys that may sign the next release, and drop-ins on a USB stick."`
	ChannelKeys  []string      `toml:"channel_keys" doc:"The files of public keys that may sign a channel and nothing else, so that the release key can stay offline."`
	SparePlugins []string      `toml:"spare_plugins" doc:"Plugins to carry, with all that they need, although they are off. A device's own drop-in may enable them."`

	Plugins map[string]string `toml:"plugins" doc:"Vendors' plugins by name, each a program or a dist folder, which also brings the plugin's services and other files. One is carried if [plugins.NAME] enables it."`
	Addons  map[string]string `toml:"addons" doc:"Folders of manifests by name. Under a plugin's name, the folder replaces upstream's manifests and contains VERSION/FILE."`
	Files   map[string]string `toml:"files" doc:"Files or folders to add, by their paths on the device. Each is owned by root, is writable by root alone, and replaces whatever else is at that path."`
	Charts  map[string]Chart  `toml:"charts" doc:"Helm charts to render at build time, by the name of the release."`

	Kustomizations map[string]Kustomization `toml:"kustomizations" doc:"Kustomizations to render at build time, by the name of the add-on."`

	Programs Programs `toml:"programs" doc:"Where containerd, runc and Kubernetes come from."`
	K3s      K3s      `toml:"k3s" doc:"Where k3s comes from, if it is the engine."`
	Images   Images   `toml:"images" doc:"Which container images are carried, and where they come from."`
	OS       OS       `toml:"os" doc:"The Debian root and the disk, for the formats squashfs and disk."`

	Protections Protections `toml:"protections" doc:"Encryption, and the protections that a whole root demands."`

	AppKeys map[string]AppKey `toml:"app_keys" doc:"The keys that may sign bundles of apps, each under a name of your choice."`

	enabledPlugins []string
}

// CarriedPlugins names the plugins that the board enables, and its spare ones.
func (s Settings) CarriedPlugins() []string { return slices.Concat(s.enabledPlugins, s.SparePlugins) }

// Chart is a Helm chart to render into a component.
type Chart struct {
	Chart       string   `toml:"chart" doc:"The chart's folder or .tgz, with its dependencies."`
	Namespace   string   `toml:"namespace" doc:"The release's namespace, which is created if need be. By default the release's name."`
	Values      []string `toml:"values" doc:"YAML files of the chart's values. Later files win."`
	Component   string   `toml:"component" doc:"A file that becomes the rendered folder's component.toml."`
	APIVersions []string `toml:"api_versions" doc:"Each GROUP/VERSION that another component brings, for a chart that looks for it."`
}

// Kustomization is a kustomization to render into a component.
type Kustomization struct {
	Path      string `toml:"path" doc:"The folder that has the kustomization.yaml. Its bases and resources must be on this machine."`
	Component string `toml:"component" doc:"A file that becomes the rendered folder's component.toml."`
}

// Programs says where containerd, runc and Kubernetes come from.
type Programs struct {
	Dir  string   `toml:"dir" doc:"A folder with your own Kubernetes binaries, and any other program to use as it is. By default $KEELSON_PROGRAMS_DIR; without either, they are downloaded or compiled."`
	Omit []string `toml:"omit" enum:"containerd,containerd-shim-runc-v2,ctr,runc,k3s,kubeadm,kubectl,kubelet" doc:"Programs that your root has already. build.kubernetes must then be your root's version."`
}

// K3s says where k3s comes from, for a board that has it as its engine.
type K3s struct {
	Version string `toml:"version" doc:"The k3s release. By default build.kubernetes, with +k3s1."`
	URL     string `toml:"url" doc:"A mirror of k3s's releases. By default the official ones."`
	Dir     string `toml:"dir" doc:"A folder with the release's files under their own names, in place of a download."`
}

// Images says where container images come from.
type Images struct {
	Extra    []string            `toml:"extra" doc:"Images to carry although no component names them."`
	Omit     []string            `toml:"omit" doc:"Images that the device gets some other way. * matches any text."`
	Archives []string            `toml:"archives" doc:"OCI or Docker archives, OCI layouts, or folders of them. No registry is asked for an image in one."`
	Mirrors  map[string][]string `toml:"mirrors" doc:"For each registry, the mirrors to ask first. Each is HOST[:PORT][/PREFIX], after http:// if it has no TLS. Credentials are those of docker login."`
}

// OS is about the Debian root and the disk.
type OS struct {
	Packages    []string      `toml:"packages" doc:"Further Debian packages."`
	Mirror      string        `toml:"mirror" doc:"Where Debian comes from. By default mmdebstrap's mirror. $KEELSON_DEBIAN_MIRROR overrides it."`
	Persistent  []string      `toml:"persistent" doc:"Further folders to keep writable on the persistent partition, such as /etc/ssh."`
	Kernel      string        `toml:"kernel" doc:"The kernel's Debian package, or none. By default linux-image-{arch}."`
	KernelArgs  []string      `toml:"kernel_args" doc:"Further kernel arguments."`
	Compression string        `toml:"compression" enum:"gzip,xz,none" doc:"How a squashfs or a sysext is compressed. By default gzip; xz is smaller and slower, and none the largest and quickest."`
	SlotSize    settings.Size `toml:"slot_size" doc:"The size of each root slot. By default the root and half again, rounded up to 128MiB. Set it before devices ship, so that a release that outgrows their slots fails to build."`

	Boot
}

// NoKernel is the OS.Kernel of a board whose boot loader brings its own.
const NoKernel = "none"

func defaults() Settings {
	return Settings{
		Version: "devel", Reserve: settings.GiB, Protections: Protections{Encrypt: true},
		OS: OS{Kernel: "linux-image-" + archPlaceholder, Compression: "gzip"},
	}
}
