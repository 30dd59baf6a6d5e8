package bootable

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"keelson.dev/keelson/image/build/bootkey"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/internal/tree"
)

const (
	// devicetreeRoom is the most that an arm64 kernel accepts.
	devicetreeRoom = 2 << 20

	// The arguments are a property of the configuration, which its signature covers. u-boot.cmd reads them from there.
	fitSource = `/dts-v1/;
/ {
	description = "Keelson";
	#address-cells = <2>;
	images {
		kernel {
			data = /incbin/("kernel");
			type = "kernel"; os = "linux"; arch = "arm64"; compression = "none";
			load = /bits/ 64 <%#[1]x>;
			entry = /bits/ 64 <%#[1]x>;
			hash { algo = "sha256"; };
		};
		ramdisk {
			data = /incbin/("initrd");
			type = "ramdisk"; os = "linux"; arch = "arm64"; compression = "none";
			hash { algo = "sha256"; };
		};
		fdt {
			data = /incbin/("devicetree");
			type = "flat_dt"; arch = "arm64"; compression = "none";
			hash { algo = "sha256"; };
		};
	};
	configurations {
		default = "keelson";
		keelson {
			kernel = "kernel"; ramdisk = "ramdisk"; fdt = "fdt";
			bootargs = "%[2]s";
			%[3]s
		};
	};
};
`
)

// fit returns U-Boot's image of the kernel, its initramfs, its arguments and the board's device tree.
func (c Chain) fit(ctx context.Context, arguments string) ([]byte, error) {
	finish, signature := run.Quiet, ""
	if c.key != nil {
		finish, signature = c.key.SignFIT, bootkey.FITSignature
	}
	dir, inputs := filepath.Join(c.scratch, "fit"), tree.Tree{}
	inputs.Text("/source", fmt.Sprintf(fitSource, c.settings.OS.FIT.LoadAddress, arguments, signature))
	inputs.Text("/kernel", string(c.kernel))
	inputs.Text("/initrd", string(c.initrd))
	inputs["/devicetree"] = tree.Node{Mode: 0o644, Source: c.settings.OS.FIT.Devicetree}
	if err := inputs.WriteDir(dir); err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, "mkimage", "-f", "source", "image")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "SOURCE_DATE_EPOCH="+strconv.Itoa(tree.Epoch))
	if err := finish(cmd); err != nil {
		return nil, fmt.Errorf("make %s: %w", fitImage, err)
	}
	return os.ReadFile(filepath.Join(dir, "image"))
}
