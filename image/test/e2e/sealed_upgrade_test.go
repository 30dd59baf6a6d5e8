//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/test/scenario"
)

const (
	quickUpgrades = "[plugins.upgrade]\nsettle = '1s'\nattempts = 1\n"
	// A boot reads neither this file nor its neighbours.
	unreadFile = "/usr/share/common-licenses/GFDL-1.2"
	unreadText = "Version 1.2, November 2002"

	sayUptime = `echo "rc.local ran after $(cut -d' ' -f1 /proc/uptime) s"`
	sayBoot   = `echo "$(cat /proc/cmdline /run/keelson-boot/arguments 2>/dev/null | grep -o 'keelson.slot=.' | xargs)" \
		"$(grub-editenv ` + grubEnv + ` list | grep -v '=$' | sort | xargs)"`
)

// release builds the board as it is now, and puts the release on the stick.
func (w workshop) release(t *testing.T, version string, options ...string) {
	t.Helper()
	w.build(t, "root.squashfs", append([]string{"--release", version}, options...)...)
	w.shell(t, `mkdir -p stick; "$0" release root.squashfs --key release.key --out "stick/$1.keelson"
		rm root.squashfs`, version)
}

// plugStick gives the box a disk with the releases.
func (b *box) plugStick(t *testing.T) {
	b.w.shell(t, `mkfs.ext4 -q -d stick stick.img "$(($(du -sm stick | cut -f1) + 300))M"; rm -r stick`)
	b.disks = []string{"stick.img"}
}

// upgrade ends with the reboot.
func (p *poweredBox) upgrade(t *testing.T, version string) {
	t.Helper()
	p.run(t, "keelson wait; mount -o ro /dev/vdb /mnt")
	p.start(t, "keelson upgrade /mnt/"+version+".keelson || { sleep 60; poweroff; }")
	if console := p.awaitOff(t); !strings.Contains(console, "reboot: Restarting") {
		t.Fatalf("the upgrade did not end in a reboot:\n%s", run.Tail(p.shell.String()))
	}
}

func (p *poweredBox) awaitUpgrade(t *testing.T, phase, pattern string) {
	t.Helper()
	p.want(t, follow+"say() { echo \"$*\"; }; follow "+phase, pattern)
}

// TestSealedUpgrade has Secure Boot on throughout.
func TestSealedUpgrade(t *testing.T) {
	scenario.Soak(t)
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		w := newSealedWorkshop(t, signedBoard+noKubernetes+quickUpgrades)
		signed := []string{"--init", string(init), "--boot-key", "boot.key"}
		w.nameFleetKey(t, "")
		w.build(t, "board.img", signed...)
		w.release(t, "2.0", signed...)
		w.shell(t, `"$0" key --secure-boot other; sed -i 's/boot.crt/other.crt/' board.toml`)
		w.release(t, "3.0", "--init", string(init), "--boot-key", "other.key")
		w.shell(t, `sed -i 's|other.crt|boot.crt|; s|^"/etc/rc.local.*|&\n"/usr/bin/keelson" = "false"|' board.toml
			echo 'exit 1' >false; chmod +x false`)
		w.build(t, "broken.squashfs", signed...)
		b := w.newBox(t, "board.img")
		b.plugStick(t)
		w.shell(t, "truncate --size=4G board.img")

		scenario.Step(t, "first boot", func(t *testing.T) { b.powerOn(t).upgrade(t, "2.0") })
		scenario.Step(t, "a good release commits", func(t *testing.T) {
			on := b.powerOn(t)
			on.awaitUpgrade(t, "Committed", "2.0: Committed")
			on.want(t, sayProtections+"\n"+sayBoot, secureAndVerified+"\nkeelson.slot=b keelson_slot=b$")
			on.upgrade(t, "3.0")
		})
		scenario.Step(t, "one that another key has signed falls back", func(t *testing.T) {
			on := b.powerOn(t)
			on.await(t, "(?s)booting slot a.*slot a cannot be booted.*booting slot b")
			on.awaitUpgrade(t, "FellBack", "3.0: FellBack.*the boot loader could not start it")
			on.want(t, "keelson wait >/dev/null; "+sayBoot, "^keelson.slot=b keelson_slot=b$")
			on.want(t, protections, "sealed to the TPM and Secure Boot")
			if strings.Contains(on.console.String(), "checking all of slot") {
				t.Error("a boot after an orderly reboot has read the whole slot")
			}
		})
		scenario.Step(t, "the timer ends the trial of one that never gets ready", func(t *testing.T) {
			w.shell(t, `dd if=broken.squashfs of=board.img bs=1M seek=65 conv=notrunc
				grub-editenv env set keelson_slot=b keelson_trial=a keelson_tries=1 keelson_limit=1
				mcopy -o -i board.img@@1M env ::/grub/grubenv`)
			on := b.powerOn(t)
			on.await(t, "(?s)booting slot a.*reboot: Restarting system\n")
			on.awaitOff(t)
			if next := b.powerOn(t).await(t, "booting slot ."); !strings.HasSuffix(next, "b") {
				t.Errorf("after the trial:\n%s", next)
			}
		})
	})
}

// TestSealedOldDisk has the unsigned GRUB of disks in the field, whose script has not changed, take a signed release.
func TestSealedOldDisk(t *testing.T) {
	w := newSealedWorkshop(t, noKubernetes+quickUpgrades)
	w.build(t, "board.img")
	w.flipBit(t, "board.img", "a", "boot=keelson keelson.verity") // which leaves a root that boots as theirs do
	w.shell(t, `sed -i "s/^compression.*/&\n$1/" board.toml`, strings.TrimSpace(signedBoard))
	w.release(t, "2.0", "--boot-key", "boot.key")
	b := &box{w: w, disk: "board.img", variables: w.noKeys(t), memory: "1G"}
	b.plugStick(t)
	w.shell(t, "truncate --size=4G board.img")

	scenario.Step(t, "an unverified root upgrades", func(t *testing.T) {
		on := b.powerOn(t)
		t.Log(on.run(t, sayUptime))
		on.want(t, "findmnt -no SOURCE /", "^/dev/vda2$")
		on.upgrade(t, "2.0")
	})
	scenario.Step(t, "the release is verified, and a bad block that is read late restarts it", func(t *testing.T) {
		on := b.powerOn(t)
		t.Log(on.run(t, sayUptime))
		on.awaitUpgrade(t, "Committed", "2.0: Committed")
		on.want(t, sayProtections+"\n"+sayBoot,
			"Secure Boot 0, /dev/mapper/keelson-root verity V\nkeelson.slot=b keelson_slot=b$")
		w.flipBit(t, b.disk, "b", unreadText)
		on.start(t, "sync; echo 3 >/proc/sys/vm/drop_caches; cat "+unreadFile)
		on.await(t, "data block .* is corrupted")
		if on.awaitOff(t); strings.Contains(on.shell.String(), unreadText[1:]) {
			t.Error("the changed file was read")
		}
	})
	scenario.Step(t, "the committed slot is passed over", func(t *testing.T) {
		on := b.powerOn(t)
		on.await(t, "checking all of slot b")
		began := time.Now()
		on.await(t, "slot b is damaged; trying slot a")
		t.Log("the check took", time.Since(began).Round(time.Second))
		on.awaitOff(t)
		b.powerOn(t).want(t, "until [ -e /run/keelson-trial/committed ]; do sleep 1; done; "+sayBoot,
			"^keelson.slot=a keelson_slot=a$")
	})
}
