package lab

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/image/lab/machine"
	"keelson.dev/keelson/sdk/private/settings"
)

const maxDataDisks = 8

// diskName fits in a virtio disk's serial number.
var diskName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,19}$`)

// ParseDataDisks reads each NAME=SIZE.
func ParseDataDisks(args []string) ([]machine.DataDisk, error) {
	if len(args) > maxDataDisks {
		return nil, fmt.Errorf("a node can have up to %d data disks", maxDataDisks)
	}
	var disks []machine.DataDisk
	for _, arg := range args {
		name, text, _ := strings.Cut(arg, "=")
		var size settings.Size
		if size.UnmarshalText([]byte(text)) != nil || size < settings.MiB || !diskName.MatchString(name) {
			return nil, fmt.Errorf("%q is not a disk's NAME=SIZE, such as data=10GiB: "+
				"the name is up to 20 lower-case letters, digits and dashes, and the size at least 1MiB", arg)
		}
		if slices.ContainsFunc(disks, func(d machine.DataDisk) bool { return d.Name == name }) {
			return nil, fmt.Errorf("the disk %s is given twice", name)
		}
		const sector = 512
		disks = append(disks, machine.DataDisk{Name: name, Size: int64(size) / sector * sector})
	}
	return disks, nil
}
