package longhorn

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/settings"
)

type config struct {
	addon.Config
	Modules        []string                `toml:"modules" local:"true" doc:"Kernel modules to load."`
	Services       []string                `toml:"services" local:"true" doc:"Services of the init system to keep running. With iscsid among them, iscsiadm must be in the OS image, and the iSCSI initiator gets a name if it has none. An empty list leaves iSCSI to the board."`
	DataPath       string                  `toml:"data_path" local:"true" doc:"The folder where replicas are stored. It cannot be set together with disks."`
	Disks          []disk                  `toml:"disks" local:"true" doc:"Several folders to store replicas in, in place of data_path. Each must be on a filesystem of its own."`
	Mounts         []string                `toml:"mounts" local:"true" doc:"Mount points to wait for before Longhorn starts. Those in /etc/fstab that contain a disk count without being named."`
	Replicas       int                     `toml:"replicas" doc:"The number of replicas of each volume, up to 20. By default (0), one for each node, up to three. Volumes that use this number gain replicas as nodes join."`
	StorageClasses map[string]storageClass `toml:"storage_classes" doc:"StorageClasses to create, by name. The class \"longhorn\" always exists, and an entry of that name changes it."`
	Settings       map[string]any          `toml:"settings" doc:"Any of Longhorn's own settings, by name. One that Longhorn does not accept is a warning in the status."`
	UI             bool                    `toml:"ui" doc:"Run Longhorn's web interface. It has no login, so only \"kubectl port-forward\" can reach it."`
	Snapshots      bool                    `toml:"snapshots" doc:"Install the VolumeSnapshot CRDs, their controller and a VolumeSnapshotClass, except for those that the board provides."`
	CSIFiles       map[string]string       `toml:"csi_files" doc:"Files to replace in the CSI plugin's container, up to 700 KiB in all. Each key is a path in the container and its value a path on the device: \"/usr/local/sbin/nsmounter\" = \"/usr/bin/nsmounter\"."`
	RecycleAfter   time.Duration           `toml:"recycle_after" doc:"How long an engine image pod may run without Longhorn counting it as deployed, before the pod is replaced."`
}

type disk struct {
	Path     string        `toml:"path" doc:"The absolute path of the folder."`
	Reserved settings.Size `toml:"reserved" doc:"Space that Longhorn leaves free, such as \"10GiB\". By default, a node's first disks get Longhorn's default share."`
	Tags     []string      `toml:"tags" doc:"Tags that a StorageClass's diskSelector can select."`
}

type storageClass struct {
	Replicas   int               `toml:"replicas" doc:"The number of replicas of each volume of this class. By default (0), the plugin's replicas."`
	Default    bool              `toml:"default" doc:"Make this the default StorageClass, in place of \"longhorn\"."`
	Migratable bool              `toml:"migratable" doc:"Let virtual machines live-migrate with this class's ReadWriteMany block volumes."`
	Retain     bool              `toml:"retain" doc:"Keep a volume when its PersistentVolumeClaim is deleted."`
	Parameters map[string]string `toml:"parameters" doc:"More parameters of the StorageClass, as Longhorn documents them."`
}

// maxReplicas is Longhorn's own limit.
const maxReplicas = 20

var (
	objectName = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?$`)
	tagName    = regexp.MustCompile(`^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$`)
)

// disks returns the disks that are in effect.
func (c config) disks() []disk {
	if len(c.Disks) > 0 {
		return c.Disks
	}
	return []disk{{Path: c.DataPath}}
}

// validation takes paths as lists, since a key here may contain dots.
type validation struct{ sdk.Problems }

func (v *validation) require(ok bool, message string, at ...any) {
	if !ok {
		problem := sdk.Problem{Message: message}
		for _, part := range at {
			problem.Path = append(problem.Path, fmt.Sprint(part))
		}
		v.Problems = append(v.Problems, problem)
	}
}

func (v *validation) path(value string, at ...any) {
	v.require(path.IsAbs(value) && path.Clean(value) == value && value != "/",
		`must be an absolute path other than "/", with no "..", doubled or final slash`, at...)
}

func (v *validation) replicas(count int, at ...any) {
	v.require(count >= 0 && count <= maxReplicas,
		fmt.Sprintf("must be from 1 to %d, or 0 for the default", maxReplicas), at...)
}

// Validate checks what can be checked without the manifests.
func (c config) Validate() error {
	var v validation
	c.validateDisks(&v)
	c.validateClasses(&v)
	v.replicas(c.Replicas, "replicas")
	v.require(c.RecycleAfter > 0, "must be longer than zero", "recycle_after")
	for _, inside := range slices.Sorted(maps.Keys(c.CSIFiles)) {
		v.require(path.IsAbs(inside) && path.IsAbs(c.CSIFiles[inside]), "both paths must be absolute", "csi_files", inside)
	}
	for _, setting := range slices.Sorted(maps.Keys(c.Settings)) {
		_, plain := settingText(c.Settings[setting])
		v.require(plain, "must be text, a number or a boolean", "settings", setting)
		v.require(objectName.MatchString(setting),
			`Longhorn's settings have names such as "storage-over-provisioning-percentage"`, "settings", setting)
		reason, reserved := reservedSettings()[setting]
		v.require(!reserved, "cannot be set here: "+reason, "settings", setting)
	}
	return v.Err()
}

func (c config) validateDisks(v *validation) {
	v.path(c.DataPath, "data_path")
	v.require(len(c.Disks) == 0 || c.DataPath == homeDir,
		"has no effect when disks is set; add the folder to disks instead", "data_path")
	for i, d := range c.Disks {
		v.path(d.Path, "disks", i, "path")
		repeated := slices.ContainsFunc(c.Disks[:i], func(other disk) bool { return other.Path == d.Path })
		v.require(!repeated, "is given twice", "disks", i, "path")
		for j, tag := range d.Tags {
			v.require(tagName.MatchString(tag), "must be letters and digits, with dashes, dots or underscores between",
				"disks", i, "tags", j)
		}
	}
	for i, mount := range c.Mounts {
		v.path(mount, "mounts", i)
	}
}

func (c config) validateClasses(v *validation) {
	for _, className := range slices.Sorted(maps.Keys(c.StorageClasses)) {
		class := c.StorageClasses[className]
		v.require(objectName.MatchString(className), "a class's name is lower-case letters, digits, dots and dashes",
			"storage_classes", className)
		v.require(!class.Default || className == c.defaultClass(),
			"only one class can be the default, and "+c.defaultClass()+" is", "storage_classes", className, "default")
		v.replicas(class.Replicas, "storage_classes", className, "replicas")
	}
}

func (c config) defaultClass() string {
	for _, className := range slices.Sorted(maps.Keys(c.StorageClasses)) {
		if c.StorageClasses[className].Default {
			return className
		}
	}
	return name
}
