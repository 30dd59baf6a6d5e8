//go:build e2e

package e2e

import (
	"runtime"
	"strconv"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/scenario"
)

const (
	diskBoard = `[build.os]
kernel = "linux-image-cloud-{arch}"
# Under emulation, page-table isolation and any clock but the TSC slow Go to a crawl.
kernel_args = ["mitigations=off", "tsc=reliable", "printk.devkmsg=on", "systemd.log_target=journal"]
[build.files]
"/etc/rc.local" = "rc.local"
`
	firstBootScript = `
say "cgroups $(stat -fc %T /sys/fs/cgroup), root $(findmnt -no FSTYPE /), kernel $(uname -r)"
say "$(df -BG --output=size /var/lib | tail -n 1 | tr -d ' ') to write in"
await_ready
`
)

func TestImageDisk(t *testing.T) {
	scenario.Soak(t)
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		w := newDiskWorkshop(t, "")
		w.build(t, "board.img", "--init", string(init))
		scenario.Step(t, "the same again", func(t *testing.T) { w.wantSameAgain(t, "board.img", "--init", string(init)) })
		scenario.Step(t, "first boot", func(t *testing.T) {
			w.bootsFirst(t, "grub-editenv "+grubEnv+" set keelson_trial=b keelson_tries=2; poweroff")
		})
		scenario.Step(t, "boot counting", w.bootsAreCounted)
	})
}

// newDiskWorkshop's text goes on in [build.files].
func newDiskWorkshop(t *testing.T, more string) workshop {
	if runtime.GOARCH != "amd64" {
		t.Skip("the lab assembles images for this machine, and the scenario emulates a PC")
	}
	w := newWorkshop(t, diskBoard+more)
	w.addStickRunner(t)
	return w
}

func (w workshop) addStickRunner(t *testing.T) {
	w.write(t, "rc.local", runTheStick)
	w.shell(t, "chmod +x rc.local")
}

// bootsFirst goes on with a script once the node is ready.
func (w workshop) bootsFirst(t *testing.T, then string) {
	w.shell(t, "truncate --size=8G board.img")
	const listSlots = "partx --noheadings --output UUID --nr 2:3 board.img"
	built := w.shell(t, listSlots)
	wantReports(t, w.bootWith(t, firstBootScript+then), "cgroups cgroup2fs, root squashfs, kernel .*-cloud-amd64",
		"7G to write in", "ready after")
	for id := range strings.FieldsSeq(w.shell(t, listSlots)) {
		if strings.Contains(built, id) {
			t.Errorf("a slot has the ID %s, as on every other device", id)
		}
	}
}

// bootsAreCounted starts with the two tries that the device gave slot b, which is empty.
func (w workshop) bootsAreCounted(t *testing.T) {
	boot := func(wantSlot string, wantTries int) {
		t.Helper()
		console := w.emulate(t, "Command line:")
		variables := w.shell(t, "mtype -i board.img@@1M ::/grub/grubenv")
		if !strings.Contains(console, "keelson.slot="+wantSlot) ||
			!strings.Contains(variables, "keelson_tries="+strconv.Itoa(wantTries)) {
			t.Fatalf("want slot %s with %d tries left; the console has:\n%s\nand GRUB has:\n%s", wantSlot,
				wantTries, console, variables)
		}
	}
	boot("a", 1)
	w.shell(t, `set -- $(partx --noheadings --output START,SECTORS --nr 2:3 board.img)
		dd if=board.img of=board.img bs=1M skip=$(($1 / 2048)) count=$(($2 / 2048)) seek=$(($3 / 2048)) conv=notrunc,sparse`)
	boot("b", 0)
	boot("a", 0)
}

// TestImageSquashfs starts its second build from nothing but the downloads.
func TestImageSquashfs(t *testing.T) {
	scenario.Soak(t)
	w := newDiskWorkshop(t, "")
	w.build(t, "board.squashfs")
	w.shell(t, `from=${KEELSON_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/keelson}; mkdir cache; `+
		`ln -s "$from/programs" "$from/debian" cache`)
	t.Setenv("KEELSON_CACHE", w.path("cache"))
	w.wantSameAgain(t, "board.squashfs")
}
