package longhorn

import (
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/datadisk"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon/addontest"
)

func TestADataDiskIsOfferedOnceItIsMounted(t *testing.T) {
	const dir = "/var/lib/disks/bulk/longhorn"
	for table, count := range map[string]int{
		"": 1, `data_path = "/var/data"`: 2, `disks = [{path = "` + dir + `", tags = ["slow"]}]`: 1,
	} {
		device := bare(t, New(), "services = []\n"+table)
		device.Facts.Contribute(datadisk.Longhorn.Hand("bulk"))
		device.Apply(nodePart)
		addontest.WantWait(t, device.Check(nodePart), "a filesystem to be mounted at /var/lib/disks/bulk")
		if _, err := os.Stat(device.Path(dir)); err == nil {
			t.Error("the folder was made on the bare mount point")
		}
		device.WriteFile(mountsFile, baseMounts+"3 2 8:16 / /var/lib/disks/bulk rw - ext4 /dev/sdb rw\n")
		device.Converge(nodePart)
		offer := device.Kube.Object(sdk.NodeRef("node-1")).String("metadata", "annotations", diskAnnotation)
		if !strings.Contains(offer, dir) || strings.Count(offer, `"path"`) != count {
			t.Errorf("with %q the offer is %s", table, offer)
		}
	}
}
