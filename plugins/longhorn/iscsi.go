package longhorn

import (
	"fmt"
	"os"
	"path"
	"slices"

	"keelson.dev/keelson/sdk"
)

const (
	iscsiService  = "iscsid"
	initiatorFile = "/etc/iscsi/initiatorname.iscsi"
)

func (c config) runsISCSI() bool { return slices.Contains(c.Services, iscsiService) }

// nameInitiator gives iscsid a name if the image has none. On a read-only root
// the file is a link to writable storage.
func (c config) nameInitiator(host *sdk.Host, nodeName string) error {
	file := initiatorFile
	if target, err := os.Readlink(host.Path(file)); err == nil && path.IsAbs(target) {
		file = target
	} else if err == nil {
		file = path.Join(path.Dir(file), target)
	}
	if info, err := os.Stat(host.Path(file)); !c.runsISCSI() || (err == nil && info.Size() > 0) {
		return nil
	}
	if err := host.WriteFile(file, []byte("InitiatorName=iqn.2026-01.dev.keelson:"+nodeName+"\n"), 0o600); err != nil {
		return fmt.Errorf("name the iSCSI initiator: %w; in the image, make %s a link to writable storage", err, initiatorFile)
	}
	return nil
}

// checkISCSI looks for the program without which longhorn-manager exits at once.
func (c config) checkISCSI(host *sdk.Host) sdk.Status {
	installed := slices.ContainsFunc([]string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}, func(dir string) bool {
		_, err := os.Lstat(host.Path(dir + "/iscsiadm"))
		return err == nil
	})
	if c.runsISCSI() && !installed {
		return sdk.Waiting("iscsiadm, which the image lacks: add open-iscsi to it")
	}
	return sdk.Ready()
}
