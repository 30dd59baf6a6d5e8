//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/scenario"
)

const (
	sayProtections = `mountpoint -q /sys/firmware/efi/efivars || mount -t efivarfs none /sys/firmware/efi/efivars
		echo "Secure Boot $(tail -c 1 /sys/firmware/efi/efivars/SecureBoot-* | od -An -tu1 | xargs)," \
			"$(findmnt -no SOURCE /) $(dmsetup status keelson-root | cut -d' ' -f3,4)"`
	secureAndVerified = "Secure Boot 1, /dev/mapper/keelson-root verity V"

	// injectArguments changes all that the boot partition has, but for GRUB itself.
	injectArguments = `grub-editenv env create
		grub-editenv env set 'keelson_slot=a injected' keelson_trial='a injected' keelson_tries=1 \
			'keelson_limit=1 injected' keelson_args=injected 'root=hd0,gpt1' check_signatures=no
		echo 'echo injected; halt' >grub.cfg
		mcopy -o -i board.img@@1M env ::/grub/grubenv
		for dir in grub EFI/BOOT; do mcopy -o -i board.img@@1M grub.cfg ::/$dir/grub.cfg; done`
	// takeKernels leaves the slot's unsigned kernel and its signed image in the folder.
	takeKernels = `rm -rf slot; unsquashfs -quiet -no-progress -offset 65M -dest slot "$1" boot
		cp slot/boot/vmlinuz-* unsigned.efi; tar -xf slot/boot/signed.tar`
	// putUnsignedKernel keeps the signature that GRUB wants, and replaces the image.
	putUnsignedKernel = `at=$(LC_ALL=C grep -obUaP -m 1 'keelson\.efi\x00' copy.img | cut -d: -f1 | head -n 1)
		cp unsigned.efi keelson.efi
		tar -c keelson.efi keelson.efi.sig | dd of=copy.img seek="$at" oflag=seek_bytes bs=1M conv=notrunc status=none`
)

// TestSealedBootChain changes each link of the chain in turn.
func TestSealedBootChain(t *testing.T) {
	scenario.Soak(t)
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		w := newSealedWorkshop(t, signedBoard+noKubernetes)
		w.build(t, "board.img", "--init", string(init), "--boot-key", "boot.key")
		copied := func(t *testing.T) *box {
			w.shell(t, "cp --sparse=always board.img copy.img")
			return w.newBox(t, "copy.img")
		}
		scenario.Step(t, "a flipped bit in the root", func(t *testing.T) {
			b := copied(t)
			w.flipBit(t, b.disk, "a", "#!/bin/sh\n# The first process on a read-only root")
			console := b.powerOn(t).awaitOff(t)
			if !strings.Contains(console, "is corrupted") || strings.Contains(console, "keelson-preinit") {
				t.Fatalf("want a restart before the root's first program runs; the console has:\n%s", console)
			}
		})
		scenario.Step(t, "a changed kernel argument", func(t *testing.T) {
			b := copied(t)
			w.flipBit(t, b.disk, "a", "panic=10 init=")
			b.wantRefusalByGRUB(t)
			w.shell(t, takeKernels, b.disk)
			b.wantRefusalByFirmware(t, "keelson.efi")
		})
		scenario.Step(t, "an unsigned kernel", func(t *testing.T) {
			b := copied(t)
			w.shell(t, takeKernels+"\n"+putUnsignedKernel, b.disk)
			b.wantRefusalByGRUB(t)
			b.wantRefusalByFirmware(t, "unsigned.efi")
		})
		scenario.Step(t, "the boot partition adds no argument, and no TPM is needed", func(t *testing.T) {
			w.shell(t, injectArguments)
			b := w.newBox(t, "board.img")
			b.tpm = ""
			on := b.powerOn(t)
			on.want(t, "keelson wait; "+sayProtections, secureAndVerified)
			on.want(t, "cat /sys/kernel/security/lockdown || dmesg", `\[integrity\]|locked down`)
			on.want(t, "cat /proc/cmdline /run/keelson-boot/arguments", "^boot=keelson .*loglevel=5\nkeelson.slot=a$")
			on.want(t, "grep -r 'sulogin --force' /etc || getent shadow root", `^root:\*:`)
			on.shutDown(t)
			if flag := w.shell(t, "mtype -i board.img@@1M ::/grub/stopped"); flag != "1" {
				t.Errorf("after a shutdown, the flag is %q", flag)
			}
		})
	})
}

func (b *box) wantRefusalByGRUB(t *testing.T) {
	t.Helper()
	on := b.powerOn(t)
	defer on.cut()
	console := on.await(t, "slot b cannot be booted|EFI stub|BdsDxe: failed")
	if !strings.Contains(console, "bad signature.\nKeelson: slot a cannot be booted") {
		t.Fatalf("GRUB did not refuse slot a:\n%s", console)
	}
}

// wantRefusalByFirmware puts a program in the place of GRUB.
func (b *box) wantRefusalByFirmware(t *testing.T, program string) {
	t.Helper()
	b.w.shell(t, `mcopy -o -i "$1@@1M" "$2" ::/EFI/BOOT/BOOTX64.EFI`, b.disk, program)
	on := b.powerOn(t)
	defer on.cut()
	if console := on.await(t, "Access Denied|EFI stub|Linux"); !strings.HasSuffix(console, "Access Denied") {
		t.Fatalf("the firmware ran %s:\n%s", program, console)
	}
}

// flipBit changes the first byte of a text, wherever a slot has it. The box may be on.
func (w workshop) flipBit(t *testing.T, disk, slot, text string) {
	t.Helper()
	var start, sectors int64
	number := map[string]string{"a": "2", "b": "3"}[slot]
	_, err := fmt.Sscan(w.shell(t, `partx --noheadings --output START,SECTORS --nr "$1" "$2"`, number, disk),
		&start, &sectors)
	scenario.Must(t, err)
	file, err := os.OpenFile(w.path(disk), os.O_RDWR, 0)
	scenario.Must(t, err)
	defer func() { _ = file.Close() }()
	content, err := syscall.Mmap(int(file.Fd()), start*512, int(sectors*512),
		syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	scenario.Must(t, err)
	defer func() { _ = syscall.Munmap(content) }()
	at := bytes.Index(content, []byte(text))
	if at < 0 {
		t.Fatalf("slot %s does not contain %q", slot, text)
	}
	for rest := content; at >= 0; at = bytes.Index(rest, []byte(text)) {
		rest = rest[at:]
		rest[0] ^= 1
	}
}

// TestSealedBuildRepeats compares two disks once the signatures are gone.
func TestSealedBuildRepeats(t *testing.T) {
	w := newSealedWorkshop(t, signedBoard+noKubernetes)
	digests := func() string {
		w.build(t, "board.img", "--boot-key", "boot.key")
		return w.shell(t, takeKernels+`; mcopy -n -i "$1@@1M" ::/EFI/BOOT/BOOTX64.EFI grub.efi
			for program in keelson.efi grub.efi; do sbverify --cert boot.crt $program; sbattach --remove $program; done
			grep -o 'keelson.verity=[^ ]*' slot/boot/keelson.cfg; sha256sum keelson.efi grub.efi`, "board.img")
	}
	if first, second := digests(), digests(); first != second {
		t.Errorf("one build has\n%s\nand the next\n%s", first, second)
	}
}
