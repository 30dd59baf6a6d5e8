//go:build e2e

package e2e

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/test/scenario"
)

const uBootFirmware = "/usr/lib/u-boot/qemu_arm64/u-boot.bin"

// The board has its environment at the start of its second flash, and the
// script on a disk. Where a kernel would start, it prints the arguments.
// Debian 12's U-Boot cannot write QEMU's flash, so a stand-in for saveenv writes
// a file, and the test copies that into the flash.
const uBootBoard = `
cp "$1" firmware; truncate -s 64M firmware; truncate -s 16M disk
printf 'label: gpt\nstart=1MiB,size=4MiB,name=keelson-boot\nsize=1MiB,name=keelson-a\nsize=1MiB,name=keelson-b\n' |
	sfdisk -q --no-reread --no-tell-kernel disk
sed "s/if saveenv;/if run save;/" "$2" >boot.cmd; mkimage -T script -C none -d boot.cmd boot.scr
mkfs.vfat --offset 2048 disk 4096; mcopy -i disk@@1M boot.scr ::
mkenvimage -s 0x40000 -o flash - <<'END'
bootdelay=0
save=env export -c -s 0x40000 0x41000000 && fatwrite virtio 0:1 0x41000000 saved 0x40000
bootcmd=virtio scan; setenv devtype virtio; setenv devnum 0; ` +
	`load virtio 0:1 0x40200000 boot.scr; source 0x40200000; poweroff
keelson_boot=if test "${keelson_this}" != "${broken}"; then echo "kernel: ${bootargs}"; poweroff; fi
END
truncate -s 64M flash; echo "$PWD/flash 0x0 0x40000" >fw_env.config`

func TestUpgradeScriptRunsInUBoot(t *testing.T) {
	scenario.Soak(t)
	if _, err := os.Stat(uBootFirmware); err != nil {
		testenv.Skip(t, "this test needs U-Boot and QEMU: run `sudo image/scripts/deps soak`")
	}
	dir, checkout := t.TempDir(), inCheckout(t, "pwd")
	shell := func(script string, args ...string) string {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), scenario.Limit)
		defer cancel()
		cmd := exec.CommandContext(ctx, "sh", append([]string{"-ec", "PATH=$PATH:/usr/sbin\n" + script, "sh"}, args...)...)
		cmd.Dir = dir
		out, err := run.Output(cmd)
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return out
	}
	shell(uBootBoard, uBootFirmware, checkout+"/image/build/output/u-boot.cmd")
	for _, boot := range []struct{ set, want string }{
		{"", "keelson.slot=a"},
		{"keelson_trial=b keelson_tries=1 keelson_limit=90", "keelson.slot=b keelson.trial=90"},
		{"", "keelson.slot=a"},
		{"keelson_tries=1 broken=b", "keelson.slot=a"},
		{"keelson_slot=b keelson_trial= keelson_tries= keelson_limit= broken=", "keelson.slot=b"},
		{"broken=b", "keelson.slot=a"},
	} {
		console := shell(`[ $# = 0 ] || { printf '%s\n' "$@" >script; fw_setenv --config fw_env.config --script script; }
			timeout 60 qemu-system-aarch64 -machine virt -cpu cortex-a57 -m 256 -nographic -nic none -no-reboot \
				-drive if=pflash,format=raw,file=firmware -drive if=pflash,format=raw,file=flash \
					-drive if=virtio,format=raw,file=disk
			if mcopy -n -i disk@@1M ::saved saved; then dd if=saved of=flash conv=notrunc; mdel -i disk@@1M ::saved; fi`,
			strings.Fields(boot.set)...)
		if !regexp.MustCompile(`kernel: root=PARTUUID=[0-9a-f-]{36} .* ` + boot.want + `\s*\n`).MatchString(console) {
			t.Fatalf("after %q, want %s:\n%s", boot.set, boot.want, console)
		}
	}
}
