//go:build e2e

package e2e

import (
	"testing"

	"keelson.dev/keelson/image/test/scenario"
)

const (
	sayBootOrder = `say "runs $(grep -o 'keelson.slot=.' /proc/cmdline), and GRUB has $(grub-editenv ` + grubEnv +
		` list | grep -v '=$' | xargs)"
`
	// follow reports each change of the upgrade's state, up to a phase.
	follow = `follow() {
	until [ "${seen#*"$1"}" != "$seen" ]; do
		now=$(keelson upgrade 2>&1 | head -n 1)
		[ "$now" = "$seen" ] || say "$now"
		case $now in *Refused*) return 1 ;; esac
		seen=$now
		sleep 2
	done
}
`
)

func installFromStick(version string) string {
	return follow + "keelson upgrade --detach /mnt/" + version + ".keelson; follow 'the reboot ends this'\n"
}

// TestUpgradeOfADisk has the real GRUB choose the slots, and a kernel with a clock of its own.
func TestUpgradeOfADisk(t *testing.T) {
	scenario.Soak(t)
	w := newDiskWorkshop(t, "# masks\n[plugins.upgrade]\nsettle = '1s'\n")
	w.shell(t, `"$0" key release; sed -i 's/^\[build\]$/&\nkeys = ["release.pub"]/' board.toml; mkdir stick; touch empty`)
	release := func(version string) {
		w.build(t, "root.squashfs", "--release", version)
		w.shell(t, `"$0" release root.squashfs --key release.key --out "stick/$1.keelson"; rm root.squashfs`, version)
	}
	w.build(t, "board.img")
	w.shell(t, `echo "trial = '10s'" >>board.toml`) // for the release after it
	release("2.0")
	w.shell(t, `sed -i 's|# masks|"/etc/systemd/system/keelson.service" = "empty"|' board.toml`)
	release("3.0")

	scenario.Step(t, "first boot", func(t *testing.T) { w.bootsFirst(t, installFromStick("2.0")) })
	scenario.Step(t, "a good release commits", func(t *testing.T) {
		console := w.bootWith(t, follow+"follow Committed; await_ready\n"+sayBootOrder+installFromStick("3.0"))
		wantReports(t, console, "2.0: Committed", "runs keelson.slot=b, and GRUB has keelson_slot=b\n")
	})
	scenario.Step(t, "the timer ends the trial of one whose host never starts", func(t *testing.T) {
		wantReports(t, w.bootWith(t, sayBootOrder), "runs keelson.slot=a, and GRUB has .*keelson_tries=0")
	})
	scenario.Step(t, "the old release comes back, in 1970", func(t *testing.T) {
		console := w.bootWith(t, follow+"follow FellBack; await_ready\n"+sayBootOrder+
			`say "$(keelson status | grep 'clock is not synchronised')"; poweroff`, "-rtc", "base=1970-01-02")
		wantReports(t, console, "3.0: FellBack.*never started", "ready after",
			"runs keelson.slot=b, and GRUB has keelson_slot=b\n",
			".*the clock is not synchronised.*was set to .*when a container last changed")
	})
}
