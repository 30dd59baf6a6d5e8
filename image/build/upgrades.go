package build

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

const (
	upgradePlugin = "upgrade"
	trialTimer    = "keelson-trial"
)

// addUpgrades enables the trial's timer, and adds the keys that may sign the
// next release. A device that shipped with none could never be upgraded.
func (b *builder) addUpgrades() error {
	if _, err := b.steps(); err != nil {
		return err
	}
	if err := b.checkLoaderReadsRoot(); err != nil {
		return err
	}
	for _, file := range b.settings.Keys {
		name := strings.TrimSuffix(filepath.Base(file), artifact.PublicSuffix) + artifact.PublicSuffix
		if err := b.parts.board.Copy(path.Join(upgrade.KeysDir, name), file); err != nil {
			return err
		}
	}
	// A release that lacks the plugin can be put on trial too, and nothing else would end that.
	b.parts.keelson.Link(osimage.EarlyLink(b.init(), trialTimer))
	if !b.wants(upgradePlugin) {
		return nil
	}
	for name := range b.parts.board.Below(upgrade.KeysDir) {
		if strings.HasSuffix(name, artifact.PublicSuffix) {
			return nil
		}
	}
	if b.config == nil {
		return nil
	}
	return fmt.Errorf("the %s plugin would trust no key; run `keelson-image key release` and set build.keys = [\"release.pub\"]", upgradePlugin)
}

// upgradeSettings are the keys of the upgrade plugin that shape the image.
type upgradeSettings struct {
	BootLoader       string `json:"boot_loader"`
	OldestKubernetes string `json:"oldest_kubernetes"`
}

// upgradeSettings leaves mistakes for the plugin to report.
func (b *builder) upgradeSettings() (settings upgradeSettings) {
	if b.config != nil {
		table, _ := b.config.Table(upgradePlugin, json.RawMessage("{}"))
		_ = json.Unmarshal(table, &settings)
	}
	return settings
}

// checkLoaderReadsRoot lets pass a root without a kernel, of which U-Boot reads nothing.
func (b *builder) checkLoaderReadsRoot() error {
	hasKernel := b.settings.OS.Kernel != board.NoKernel || len(b.parts.board.Below("/boot")) > 0
	if b.upgradeSettings().BootLoader == "u-boot" && b.settings.OS.Compression == "xz" && hasKernel {
		return errors.New(`U-Boot cannot load a kernel from a squashfs that is compressed with xz; set build.os.compression = "gzip"`)
	}
	return nil
}

// labBootTools is what the lab's root lacks for having no boot loader.
func labBootTools(cfg *config.Config) []string {
	if cfg.Plugins[upgradePlugin].Enabled {
		return []string{"grub-common"}
	}
	return nil
}
