package longhorn

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"slices"

	"keelson.dev/keelson/plugins/internal/mounttable"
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
		return fmt.Errorf("name the iSCSI initiator: %w; in the image, make %s a link to writable storage",
			err, initiatorFile)
	}
	return nil
}

// findISCSIAdm returns the device path of the program, or "".
func findISCSIAdm(host *sdk.Host) string {
	for _, dir := range []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"} {
		program := resolve(host, dir+"/iscsiadm")
		if _, err := os.Lstat(host.Path(program)); err == nil {
			return program
		}
	}
	return ""
}

// iscsiDatabase returns the folders where iscsiadm records each volume before it
// logs in. Their place is compiled in, and differs between distributions.
func iscsiDatabase(host *sdk.Host) []string {
	program, _ := os.ReadFile(host.Path(findISCSIAdm(host))) // without it there is no database
	for _, root := range []string{"/var/lib/iscsi", "/etc/iscsi"} {
		if bytes.Contains(program, []byte(root+"/nodes")) {
			return []string{root + "/nodes", root + "/send_targets"}
		}
	}
	return nil
}

// makeISCSIDatabase makes what links lead to, which iscsiadm does not.
func makeISCSIDatabase(host *sdk.Host, mounts mounttable.Table) error {
	for _, dir := range iscsiDatabase(host) {
		if dir = resolve(host, dir); !mounttable.HasOption(mounts.Containing(dir), "ro") {
			if err := os.MkdirAll(host.Path(dir), 0o700); err != nil {
				return fmt.Errorf("make a folder for iscsiadm: %w", err)
			}
		}
	}
	return nil
}

// checkISCSI looks for the program without which longhorn-manager exits at once,
// and for the database without which no volume attaches.
func (c config) checkISCSI(host *sdk.Host, mounts mounttable.Table) sdk.Status {
	if c.runsISCSI() && findISCSIAdm(host) == "" {
		return sdk.Waiting("iscsiadm, which the image lacks: add open-iscsi to it")
	}
	for _, dir := range iscsiDatabase(host) {
		if mounttable.HasOption(mounts.Containing(resolve(host, dir)), "ro") {
			return sdk.Waiting("%s to be writable, since iscsiadm records each volume there: in the image, "+
				"mount writable storage on it or make it a link to writable storage", dir)
		}
		if _, err := os.Stat(host.Path(resolve(host, dir))); err != nil {
			return sdk.Drifted("%s is missing", dir)
		}
	}
	return sdk.Ready()
}
