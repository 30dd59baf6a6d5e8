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
	Services       []string                `toml:"services" local:"true" doc:"Services to keep running. Empty means that the board sees to iSCSI itself."`
	DataPath       string                  `toml:"data_path" local:"true" doc:"The folder that holds replicas, unless disks are given."`
	Disks          []disk                  `toml:"disks" local:"true" doc:"Folders that hold replicas, each on a filesystem of its own."`
	Mounts         []string                `toml:"mounts" local:"true" doc:"Mount points to wait for, beside those of /etc/fstab that hold a disk."`
	Replicas       int                     `toml:"replicas" doc:"Copies of each new volume; by default one for each node, up to three."`
	StorageClasses map[string]storageClass `toml:"storage_classes" doc:"Storage classes by name. The one called longhorn always exists."`
	Settings       map[string]any          `toml:"settings" doc:"Longhorn's own settings, by name."`
	UI             bool                    `toml:"ui" doc:"Whether Longhorn's web interface runs. It has no login, so only kubectl port-forward reaches it."`
	Snapshots      bool                    `toml:"snapshots" doc:"Whether to provide the VolumeSnapshot API, its controller and a class, where the board has none."`
	CSIFiles       map[string]string       `toml:"csi_files" doc:"Files to replace in the CSI plugin's container: the path there, then the path on the device."`
	RecycleAfter   time.Duration           `toml:"recycle_after" doc:"How long a running engine image pod may go undeployed before it is replaced."`
}

type disk struct {
	Path     string        `toml:"path" doc:"The folder."`
	Reserved settings.Size `toml:"reserved" doc:"Space that Longhorn leaves free, such as 10GiB."`
	Tags     []string      `toml:"tags" doc:"Tags for a storage class's diskSelector."`
}

type storageClass struct {
	Replicas   int               `toml:"replicas" doc:"Copies of each volume; by default the plugin's replicas."`
	Default    bool              `toml:"default" doc:"Make it the default class in place of longhorn."`
	Migratable bool              `toml:"migratable" doc:"Let virtual machines migrate with its ReadWriteMany block volumes."`
	Retain     bool              `toml:"retain" doc:"Keep a volume when its claim is deleted."`
	Parameters map[string]string `toml:"parameters" doc:"Further parameters of the class."`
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

// validation takes paths as lists, since a key here may hold dots.
type validation struct{ sdk.Problems }

func (v *validation) require(holds bool, message string, at ...any) {
	if !holds {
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
	v.require(count >= 0 && count <= maxReplicas, fmt.Sprintf("must be from 1 to %d, or 0 for the default", maxReplicas), at...)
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
		v.require(objectName.MatchString(setting), `Longhorn's settings have names such as "storage-over-provisioning-percentage"`, "settings", setting)
		reason, reserved := reservedSettings()[setting]
		v.require(!reserved, "cannot be set here: "+reason, "settings", setting)
	}
	return v.Err()
}

func (c config) validateDisks(v *validation) {
	v.path(c.DataPath, "data_path")
	v.require(len(c.Disks) == 0 || c.DataPath == homeDir, "has no effect beside disks; make it one of them", "data_path")
	for i, d := range c.Disks {
		v.path(d.Path, "disks", i, "path")
		v.require(!slices.ContainsFunc(c.Disks[:i], func(other disk) bool { return other.Path == d.Path }), "is given twice", "disks", i, "path")
		for j, tag := range d.Tags {
			v.require(tagName.MatchString(tag), "must be letters and digits, with dashes, dots or underscores between", "disks", i, "tags", j)
		}
	}
	for i, mount := range c.Mounts {
		v.path(mount, "mounts", i)
	}
}

func (c config) validateClasses(v *validation) {
	for _, className := range slices.Sorted(maps.Keys(c.StorageClasses)) {
		class := c.StorageClasses[className]
		v.require(objectName.MatchString(className), "a class's name is lower-case letters, digits, dots and dashes", "storage_classes", className)
		v.require(!class.Default || className == c.defaultClass(), "only one class can be the default, and "+c.defaultClass()+" is", "storage_classes", className, "default")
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
