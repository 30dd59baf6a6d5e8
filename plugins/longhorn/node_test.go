package longhorn

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const (
	nodePart   = "longhorn-node"
	mountsFile = "/proc/self/mountinfo"
	baseMounts = "1 0 8:1 / / ro - squashfs /dev/sda1 ro\n2 1 8:2 / /var rw - ext4 /dev/sda2 rw\n"
)

func bare(t *testing.T, plugin sdk.Plugin, config string) *plugintest.Device {
	t.Helper()
	device := plugintest.Start(t, plugin, config)
	device.WriteFile(mountsFile, baseMounts)
	device.WriteFile("/usr/sbin/iscsiadm", "")
	addHostFolders(device)
	addontest.Put(device, `{apiVersion: v1, kind: Node, metadata: {name: node-1}}`)
	return device
}

func addHostFolders(device *plugintest.Device) {
	device.WriteFile("/boot/config", "")
	device.WriteFile("/lib/modules/list", "")
}

func TestAFolderThatPodsMountMustBeInAReadOnlyImage(t *testing.T) {
	device := bare(t, New(), "services = []")
	addontest.WantError(t, os.RemoveAll(device.Path("/boot")), "")
	addontest.WantWait(t, device.Check(nodePart), "the folder /boot")
}

func link(t *testing.T, device *plugintest.Device, from, to string) {
	t.Helper()
	addontest.WantError(t, os.MkdirAll(filepath.Dir(device.Path(from)), 0o755), "")
	addontest.WantError(t, os.Symlink(to, device.Path(from)), "")
}

func TestANodeIsPreparedAndOffered(t *testing.T) {
	device := bare(t, New(), `disks = [{path = "/var/data", reserved = "1KiB"}]`)
	link(t, device, initiatorFile, "/var/lib/iscsi/name")
	device.Converge(nodePart)
	got := device.ReadFile("/var/lib/iscsi/name")
	if !strings.HasSuffix(got, ":node-1\n") || !device.Services.Running(iscsiService) {
		t.Errorf("the initiator is %q, or iscsid does not run", got)
	}
	offer := device.Kube.Object(sdk.NodeRef("node-1")).String("metadata", "annotations", diskAnnotation)
	if !strings.Contains(offer,
		`"path":"/var/data","diskType":"filesystem","allowScheduling":true,"storageReserved":1024,"tags":[]`) {
		t.Errorf("the offer is %s", offer)
	}
	device.Remove(nodePart, sdk.Removal{})
	wantDrift(t, device.Check(nodePart), "lacks the labels and annotations")
}

func TestISCSICanBeLeftToTheBoard(t *testing.T) {
	device := bare(t, New(), "")
	addontest.WantError(t, os.Remove(device.Path("/usr/sbin/iscsiadm")), "")
	device.Services.SetStatus(iscsiService, sdk.ServiceStatus{Running: true})
	addontest.WantWait(t, device.Check(nodePart), "add open-iscsi")
	device.Describe("services = []\nmodules = []")
	writes := device.Converge(nodePart)
	if !slices.Equal(writes, []string{"put state disks", "patch Node node-1"}) ||
		len(device.Component(nodePart).Modules) > 0 {
		t.Errorf("it wrote %q, or wants modules", writes)
	}
}

func TestANodeIsNotReadyWhileISCSICannotRecordAVolume(t *testing.T) {
	device := bare(t, New(), "")
	device.WriteFile("/usr/sbin/iscsiadm", "\x00/etc/iscsi/iscsid.conf\x00/var/lib/iscsi/nodes\x00")
	device.Converge(nodePart)

	device.WriteFile("/usr/sbin/iscsiadm", "\x00/etc/iscsi/nodes\x00")
	for _, dir := range []string{"nodes", "send_targets"} {
		device.Apply(nodePart)
		addontest.WantWait(t, device.Check(nodePart), "/etc/iscsi/"+dir+" to be writable")
		link(t, device, "/etc/iscsi/"+dir, "/var/iscsi/"+dir)
		wantDrift(t, device.Check(nodePart), dir+" is missing")
	}
	device.Converge(nodePart)
}

func TestANodeReportsOnlyADiskThatIsMounted(t *testing.T) {
	const mounted = baseMounts + "3 2 8:3 / /var/data rw - xfs /dev/sdb rw\n"
	device := bare(t, New(), "services = []\ndata_path = '/var/data'")
	find := func(mounts, id string) string {
		device.WriteFile(mountsFile, mounts)
		device.WriteFile("/var/data/"+diskIDFile, `{"diskUUID":"`+id+`"}`)
		device.Apply(nodePart)
		return device.Kube.Object(sdk.NodeRef("node-1")).String("metadata", "annotations", wellknown.LonghornDisks)
	}
	addontest.WantText(t, find(mounted, "first"), `"/var/data":"first"`)
	addontest.WantText(t, find(baseMounts, "bare"), "first")
	addontest.WantWait(t, device.Check(nodePart), "mounted at /var/data")
	addontest.WantText(t, find(mounted, "second"), "second")
	find(baseMounts, "second") // its data was moved
	addontest.WantReady(t, device.Check(nodePart), "")
}

func TestABareFolderIsNeverTakenForADisk(t *testing.T) {
	for title, c := range map[string]struct{ config, fstab string }{
		"named": {config: "data_path = '/var/mnt/a/x'\nmounts = ['/var/mnt/a']"},
		"in fstab": {
			config: "data_path = '/var/mnt/a/x'",
			fstab:  "# data\nLABEL=a /var/mnt/a/ ext4 nofail\nLABEL=b /var/mnt/ab ext4 nofail\n",
		},
		"through a link": {config: "data_path = '/data/x'", fstab: "LABEL=a /var/mnt/a ext4 nofail\n"},
	} {
		t.Run(title, func(t *testing.T) {
			device := bare(t, New(), "services = []\n"+c.config)
			device.WriteFile("/etc/fstab", c.fstab)
			link(t, device, "/data", "var/mnt/a")
			device.Apply(nodePart)
			wantWrites(t, device)
			addontest.WantWait(t, device.Check(nodePart), "mounted at /var/mnt/a")
			if _, err := os.Stat(device.Path("/var/mnt/a")); err == nil {
				t.Error("it made the folder")
			}
			addontest.WantError(t, os.MkdirAll(device.Path("/var/mnt/a"), 0o755), "")
			device.WriteFile(mountsFile, baseMounts+"3 2 8:3 / /var/mnt/a rw - xfs /dev/sdb rw\n")
			wantDrift(t, device.Check(nodePart), "is missing")
			device.Converge(nodePart)
		})
	}
}

func TestUnfitFilesystems(t *testing.T) {
	for want, c := range map[string]struct{ config, mount string }{
		"it is on / (squashfs":   {config: `data_path = "/data"`},
		"it is on /tmp (tmpfs":   {config: `data_path = "/tmp/x"`, mount: "3 1 0:9 / /tmp rw - tmpfs tmpfs rw\n"},
		"not noexec":             {mount: "3 2 8:3 / /var/lib rw,noexec - ext4 /dev/sdb rw\n"},
		"shares one with /var/a": {config: `disks = [{path = "/var/a"}, {path = "/var/b"}]`},
	} {
		device := bare(t, New(), "services = []\n"+c.config)
		device.WriteFile(mountsFile, baseMounts+c.mount)
		addontest.WantWait(t, device.Check(nodePart), want)
	}
}

func TestOnlyStaleStagingMountsAreCleaned(t *testing.T) {
	const staging = "/var/lib/kubelet/plugins/kubernetes.io/csi/driver.longhorn.io/"
	unmounted := make(chan string, 3)
	device := bare(t, newPlugin(func(path string) error { unmounted <- path; return nil }), "services = []")
	device.WriteFile(deviceDir+"/alive", "")
	device.WriteFile(mountsFile, baseMounts+
		"3 2 8:16 / "+staging+"1/globalmount rw - ext4 /dev/longhorn/gone rw\n"+
		"4 2 8:32 / "+staging+"2/globalmount rw - ext4 /dev/longhorn/alive rw\n"+
		"5 2 8:16 / /var/lib/kubelet/pods/p/volumes/kubernetes.io~csi/v/mount rw - ext4 /dev/longhorn/gone rw\n")
	wantDrift(t, device.Check(nodePart), "1/globalmount")
	device.Apply(nodePart)
	if len(unmounted) != 1 || <-unmounted != device.Path(staging+"1/globalmount") {
		t.Error("it unmounted something other than the stale staging mount")
	}
}

func TestAFactoryResetIsToldOfEachDisksReplicasAndNoMore(t *testing.T) {
	device := addontest.Start(t, New(), `disks = [{path = "/mnt/a"}, {path = "/mnt/b"}]`)
	data, err := sdk.Contributed[sdk.DeviceData](t.Context(), device.Host(), sdk.FactoryReset)
	if err != nil || data.Validate() != nil {
		t.Fatal(err, data.Validate())
	}
	for path, want := range map[string]bool{
		homeDir: true, "/mnt/a/replicas": true, "/mnt/b/replicas": true, "/mnt/b/backing-images": true, "/mnt/a": false,
	} {
		if slices.Contains(data.Paths, path) != want {
			t.Errorf("%s: want erased to be %t", path, want)
		}
	}
}
