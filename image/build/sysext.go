package build

import (
	"context"
	"fmt"
	"path"
	"strings"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/build/output"
	"keelson.dev/keelson/image/internal/tree"
)

const (
	factoryDir = "/usr/share/factory"
	// The config is a link, not a copy, so that it changes with the extension.
	sysextTmpfiles = `L /etc/keelson - - - - /usr/share/factory/etc/keelson
d /etc/kubernetes
d /etc/cni/net.d
d /opt/cni/bin
`
)

func (b *Builder) writeSysext(ctx context.Context, files tree.Tree, out *output.File) error {
	extension, err := asSysext(files, strings.TrimSuffix(path.Base(out.Final()), ".raw"), b.Settings.Arch)
	if err != nil {
		return err
	}
	return b.compress(ctx, out.Name(), extension)
}

// asSysext keeps to /usr: an extension cannot contain /etc, and one that contained /opt
// would make it read-only.
func asSysext(files tree.Tree, name, arch string) (tree.Tree, error) {
	link, _ := osimage.EnablingLink(osimage.Systemd, "keelson")
	timer, _ := osimage.EarlyLink(osimage.Systemd, trialTimer) // the merge comes too late for it
	extension := tree.Tree{}
	for _, dest := range files.Paths() {
		switch node := files[dest]; {
		case strings.HasPrefix(dest, "/usr/"):
			extension[dest] = node
		case strings.HasPrefix(dest, "/etc/keelson/"):
			extension[factoryDir+dest] = node
		case dest != link && dest != timer && !node.Mode.IsDir():
			return nil, fmt.Errorf("a sysext cannot contain %s; move it below /usr, or build an overlay (.tar)", dest)
		}
	}
	extension.Text("/usr/lib/tmpfiles.d/keelson.conf", sysextTmpfiles)
	// Without its config, a worker would found a cluster of its own.
	extension.Text("/usr/lib/systemd/system/keelson.service.d/10-sysext.conf",
		"[Service]\nExecStartPre=-systemd-tmpfiles --create keelson.conf\nExecStartPre=test -e /etc/keelson/config.toml\n")
	extension.Link("/usr/lib/systemd/system/multi-user.target.wants/keelson.service", "../keelson.service")
	// Upholds, unlike Wants, also takes effect when systemd reloads after the merge.
	extension.Text("/usr/lib/systemd/system/multi-user.target.d/10-keelson.conf", "[Unit]\nUpholds=keelson.service\n")
	extension.Text("/usr/lib/extension-release.d/extension-release."+name,
		"ID=_any\nEXTENSION_RELOAD_MANAGER=1\nARCHITECTURE="+strings.Replace(arch, "amd64", "x86-64", 1)+"\n")
	return extension, nil
}
