package board

import (
	"bytes"
	"os"

	"keelson.dev/keelson/image/build/bootkey"
)

// Boot is the part of [OS] that says how a root is booted, and who vouches for it.
type Boot struct {
	BootCertificate string `toml:"boot_certificate" doc:"The file of the certificate whose key signs the boot loader, and the kernel with its arguments and the root's hash. A build then needs --boot-key. By default nothing is signed."`
	FIT             FIT    `toml:"fit" doc:"Makes /boot/fitImage, for an arm64 board with U-Boot."`
}

// FIT is what U-Boot's image needs beside the kernel and its initramfs.
type FIT struct {
	Devicetree  string `toml:"devicetree" doc:"The file of the board's compiled device tree."`
	LoadAddress int64  `toml:"load_address" doc:"Where in memory U-Boot puts the kernel, such as 0x48000000. It must be a multiple of 2MiB, and clear of the FIT, which is loaded at kernel_addr_r."`
}

const (
	devicetreeMagic = "\xd0\x0d\xfe\xed"
	kernelAlignment = 2 << 20
)

func (c *checker) boot(o *OS) {
	if o.Kernel == NoKernel && o.Boot != (Boot{}) {
		c.add([]string{"os", "kernel"}, "boot_certificate and fit need a kernel from Debian; name one, or remove them")
	}
	if o.BootCertificate != "" {
		key, before := []string{"os", "boot_certificate"}, len(c.problems)
		o.BootCertificate = c.file(o.BootCertificate, key...)
		if len(c.problems) == before {
			if _, err := bootkey.ReadCertificate(o.BootCertificate); err != nil {
				c.add(key, "%v", err)
			}
		}
	}
	if o.FIT != (FIT{}) {
		c.fit(&o.FIT)
	}
}

func (c *checker) fit(fit *FIT) {
	if c.arch != "arm64" {
		c.add([]string{"os", "fit"}, "is for arm64, and the board is %s; set build.arch, or remove the table", c.arch)
	}
	if fit.LoadAddress <= 0 || fit.LoadAddress%kernelAlignment != 0 {
		c.add([]string{"os", "fit", "load_address"}, "must be an address in the board's memory that is a multiple of 2MiB")
	}
	key, before := []string{"os", "fit", "devicetree"}, len(c.problems)
	if fit.Devicetree = c.file(fit.Devicetree, key...); len(c.problems) > before {
		return
	}
	if content, err := os.ReadFile(fit.Devicetree); err != nil {
		c.add(key, "%v", err)
	} else if !bytes.HasPrefix(content, []byte(devicetreeMagic)) {
		c.add(key, "%s is not a compiled device tree; give the .dtb that dtc makes of the source", fit.Devicetree)
	}
}
