//go:build e2e

package e2e

import (
	"os"
	"regexp"
	"testing"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/bootable"
	"keelson.dev/keelson/image/build/bootkey"
	"keelson.dev/keelson/image/build/output"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/image/test/scenario"
)

const (
	// powerOff stands in for a kernel. It is arm64's call of PSCI's SYSTEM_OFF.
	powerOff = "\x00\x01\x80\x52\x00\x80\xb0\x72\x02\x00\x00\xd4"

	// QEMU's U-Boot takes its own device tree from QEMU, so that is where the key goes.
	// The script prints the arguments before each bootm.
	verifyingBoard = `"$0" key --secure-boot boot; "$0" key --secure-boot other
cp "$1" firmware; truncate -s 64M firmware
qemu-system-aarch64 -machine virt,dumpdtb=qemu.dtb -cpu cortex-a57 -m 512 -nographic -nic none \
	-drive if=pflash,format=raw,file=firmware
dtc -q -I dtb -O dtb -o board.dtb qemu.dtb
dtc -q -I dtb -O dts qemu.dtb | cat - boot.enroll/u-boot.dtsi | dtc -q -o u-boot.dtb
truncate -s 32M disk
printf 'label: gpt\nstart=1MiB,size=4MiB,name=keelson-boot\nsize=8MiB,name=keelson-a\nsize=8MiB,name=keelson-b\n' |
	sfdisk -q --no-reread --no-tell-kernel disk
sed 's/^\tbootm /\techo kernel: ${bootargs}; bootm /; s/^sleep 10$/poweroff/' "$2" >boot.cmd
mkimage -T script -C none -d boot.cmd boot.scr; mkfs.vfat --offset 2048 disk 4096; mcopy -i disk@@1M boot.scr ::
mkenvimage -s 0x40000 -o flash - <<'END'
bootdelay=0
kernel_addr_r=0x40400000
bootcmd=virtio scan; setenv devtype virtio; setenv devnum 0; load virtio 0:1 0x40200000 boot.scr; source 0x40200000
END
truncate -s 64M flash`
	// Debian's U-Boot for QEMU cannot read a squashfs, so each slot gets its root's FIT on FAT.
	bootVerifyingBoard = `for slot in a:5 b:13; do
	unsquashfs -cat "${slot%:*}.squashfs" /boot/fitImage >fitImage; rm -f fat; mkfs.vfat -C fat 8192
	mmd -i fat ::/boot; mcopy -i fat fitImage ::/boot; dd if=fat of=disk bs=1M seek="${slot#*:}" conv=notrunc
done
[ -z "$1" ] || printf X | dd of=disk bs=1 conv=notrunc seek="$(grep -obUaF -- "$1" disk | cut -d: -f1 | head -n 1)"
timeout 60 qemu-system-aarch64 -machine virt -cpu cortex-a57 -m 512 -nographic -nic none -no-reboot -dtb u-boot.dtb \
	-drive if=pflash,format=raw,file=firmware -drive if=pflash,format=raw,file=flash \
	-drive if=virtio,format=raw,file=disk`
)

func TestSealedFITInUBoot(t *testing.T) {
	scenario.Soak(t)
	if _, err := os.Stat(uBootFirmware); err != nil {
		testenv.Skip(t, "this test needs U-Boot and QEMU: run `sudo image/scripts/deps soak`")
	}
	checkout := inCheckout(t, "pwd")
	w := workshop{dir: t.TempDir(), tool: checkout + "/bin/keelson-image"}
	w.shell(t, verifyingBoard, uBootFirmware, checkout+"/image/build/output/u-boot.cmd")
	w.writeFITRoot(t, "b.squashfs", "boot")
	const passedOver = `(?s)slot a cannot be booted.*keelson.slot=b .*Starting kernel`
	for _, boot := range []struct{ name, key, change, want string }{
		{"as built", "boot", "", `(?s)kernel: root=PARTUUID=\S+ [^\n]*keelson.slot=a boot=keelson ` +
			`keelson.verity=[0-9a-f]{64}:\d+ [^\n]*init=/usr/libexec/keelson/preinit.*rsa2048:keelson\+ OK.*Starting kernel`},
		{"a changed root hash", "boot", "keelson.verity=", passedOver},
		{"a changed initramfs", "boot", "the initramfs", passedOver},
		{"another key", "other", "", passedOver},
		{"no signature", "", "", passedOver},
	} {
		w.writeFITRoot(t, "a.squashfs", boot.key)
		console := w.shell(t, bootVerifyingBoard, boot.change)
		if !regexp.MustCompile(boot.want).MatchString(console) {
			t.Errorf("%s: want %s:\n%s", boot.name, boot.want, console)
		}
	}
}

// writeFITRoot makes a root that has only its boot files.
func (w workshop) writeFITRoot(t *testing.T, out, keyName string) {
	t.Helper()
	var key *bootkey.Key
	if keyName != "" {
		opened, err := bootkey.Open(t.Context(), w.path(keyName+".key"), w.path(keyName+".crt"))
		scenario.Must(t, err)
		key = &opened
	}
	debian, base := tree.Tree{}, t.TempDir()+"/root"
	debian.Text("/boot/vmlinuz-1", powerOff)
	debian.Text("/boot/initrd.img-1", "the initramfs")
	scenario.Must(t, debian.WriteDir(base))
	settings := board.Defaults(board.Overrides{Arch: "arm64"})
	settings.OS.FIT = board.FIT{Devicetree: w.path("board.dtb"), LoadAddress: 0x48000000}
	chain, err := bootable.NewChain(base, settings, key, t.TempDir())
	scenario.Must(t, err)
	scenario.Must(t, output.VerifiedSquashfs(t.Context(), w.path(out), debian, "gzip", chain.Files(t.Context())))
}
