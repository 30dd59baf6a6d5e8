package upgrade

import (
	"cmp"
	"path"
	"regexp"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/download"
	"keelson.dev/keelson/sdk/private/settings"
)

type config struct {
	BootLoader   string        `toml:"boot_loader" enum:"grub,u-boot" doc:"The boot loader that chooses which slot boots."`
	Environment  string        `toml:"environment" doc:"The path of GRUB's environment block, or of the config of U-Boot's tools. By default /boot/efi/grub/grubenv for GRUB, and /etc/fw_env.config for U-Boot."`
	Slots        slotPaths     `toml:"slots" doc:"The two OS slots, as block devices or files. Set both or neither. Raw NAND and UBI are not supported."`
	Trial        time.Duration `toml:"trial" doc:"How long the next release has, from its boot, to be committed. After that the device falls back to this one."`
	Settle       time.Duration `toml:"settle" doc:"How long this release must stay ready before it is committed. A device that is not ready also gets this long to recover before it is drained."`
	Attempts     int           `toml:"attempts" doc:"How many trials a release gets if they are cut short, such as by a power cut."`
	DownloadRate settings.Size `toml:"download_rate" doc:"The most that a release's download may take from the server each second, such as 250kB. By default there is no limit. It does not apply between a site's nodes."`
	// OldestKubernetes is for the image builder, which checks it against the image's own version.
	OldestKubernetes string `toml:"oldest_kubernetes" doc:"The oldest Kubernetes, such as 1.34, that this release can upgrade a device from. By default the minor version before its own."`
}

type slotPaths struct {
	A string `toml:"a" doc:"The path of slot a. By default the partition named keelson-a on the root filesystem's disk."`
	B string `toml:"b" doc:"The path of slot b. By default the partition named keelson-b on the root filesystem's disk."`
}

func defaults() config {
	// A trial includes importing a release's images, from slow flash.
	return config{BootLoader: "grub", Trial: 30 * time.Minute, Settle: 30 * time.Second, Attempts: 3}
}

// Validate reports every mistake in the table.
func (c config) Validate() error {
	var problems sdk.Problems
	for _, setting := range [][2]string{{"environment", c.Environment}, {"slots.a", c.Slots.A}, {"slots.b", c.Slots.B}} {
		if key, file := setting[0], setting[1]; file != "" && (!path.IsAbs(file) || path.Clean(file) != file) {
			problems.Add(key, "must be a clean absolute path")
		}
	}
	if a, b := c.Slots.A, c.Slots.B; (a == "") != (b == "") || (a != "" && a == b) {
		problems.Add("slots", "needs two different devices, as a and b")
	}
	if c.Settle < 0 {
		problems.Add("settle", "must not be negative")
	}
	if c.Trial < c.Settle+time.Second {
		problems.Add("trial", "must be at least a second longer than settle, which is %s", c.Settle)
	}
	if !regexp.MustCompile(`^(v?1\.\d{1,3}(\.\d{1,3})?)?$`).MatchString(c.OldestKubernetes) {
		problems.Add("oldest_kubernetes", `must be a version of Kubernetes, such as "1.34"`)
	}
	if err := download.CheckRate(c.DownloadRate); err != nil {
		problems.Add("download_rate", "%v", err)
	}
	if c.Attempts < 1 {
		problems.Add("attempts", "must be at least 1")
	}
	return problems.Err()
}

func (c config) loader() loader {
	if c.BootLoader == "u-boot" {
		return uBoot{cmp.Or(c.Environment, "/etc/fw_env.config")}
	}
	return grub{cmp.Or(c.Environment, "/boot/efi/grub/grubenv")}
}
