package sdk

// Fixed places on a device.
const (
	// ManifestsDir holds a folder per add-on. The folder that has a plugin's
	// name belongs to that plugin.
	ManifestsDir = "/usr/share/keelson/manifests"
	// ImagesDir holds the container images that the device carries.
	ImagesDir = "/usr/share/keelson/images"
	// StateDir is persistent.
	StateDir = "/var/lib/keelson"
	// RunDir is in memory, and root's alone.
	RunDir = "/run/keelson"
	// RuntimeSocket is where the provider of [Runtime] has containerd listen.
	RuntimeSocket = "/run/containerd/containerd.sock"
)
