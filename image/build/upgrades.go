package build

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

const (
	upgradePlugin = "upgrade"
	trialTimer    = "keelson-trial"
)

// addUpgrades enables the trial's timer, and adds the keys that may sign apps, channels and
// the next release. A device that shipped with none could never be upgraded.
func (b *Builder) addUpgrades() error {
	if err := b.planUpgradePath(); err != nil {
		return err
	}
	if err := b.checkLoaderReadsRoot(); err != nil {
		return err
	}
	if err := b.addAppKeys(); err != nil {
		return err
	}
	err := errors.Join(b.addKeys(upgrade.KeysDir, b.Settings.Keys), b.addKeys(channel.KeysDir, b.Settings.ChannelKeys))
	if err != nil {
		return err
	}
	// A release that lacks the plugin can be put on trial too, and nothing else would end that.
	b.Parts.Keelson.Link(osimage.EarlyLink(b.init(), trialTimer))
	if !b.wants(upgradePlugin) {
		return nil
	}
	for name := range b.Parts.Board.Below(upgrade.KeysDir) {
		if strings.HasSuffix(name, artifact.PublicSuffix) {
			return nil
		}
	}
	if b.Config == nil {
		return nil
	}
	return fmt.Errorf("the %s plugin would trust no key; "+
		"run `keelson-image key release` and set build.keys = [\"release.pub\"]", upgradePlugin)
}

func (b *Builder) addKeys(dir string, files []string) error {
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), artifact.PublicSuffix) + artifact.PublicSuffix
		if err := b.Parts.Board.Copy(path.Join(dir, name), file); err != nil {
			return err
		}
	}
	return nil
}

// upgradeSettings are the keys of the upgrade plugin that shape the image.
type upgradeSettings struct {
	BootLoader       string `json:"boot_loader"`
	OldestKubernetes string `json:"oldest_kubernetes"`
}

// upgradeSettings leaves mistakes for the plugin to report.
func (b *Builder) upgradeSettings() (settings upgradeSettings) {
	if b.Config != nil {
		table, _ := b.Config.Table(upgradePlugin, json.RawMessage("{}"))
		_ = json.Unmarshal(table, &settings)
	}
	return settings
}

// checkLoaderReadsRoot lets pass a root without a kernel, of which U-Boot reads nothing.
func (b *Builder) checkLoaderReadsRoot() error {
	hasKernel := b.Settings.OS.Kernel != board.NoKernel || len(b.Parts.Board.Below("/boot")) > 0
	if b.upgradeSettings().BootLoader == "u-boot" && b.Settings.OS.Compression == "xz" && hasKernel {
		return errors.New(`U-Boot cannot load a kernel from a squashfs that is compressed with xz; ` +
			`set build.os.compression = "gzip"`)
	}
	return nil
}
