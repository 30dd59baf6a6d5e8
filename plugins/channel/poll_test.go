package channel

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/plugins/internal/appcall"
	"keelson.dev/keelson/sdk/upgrade"
)

func TestABadChannelIsAWarningAndInstallsNothing(t *testing.T) {
	for want, spoil := range map[string]func(d *desk, old []byte){
		"no trusted key": func(d *desk, _ []byte) {
			d.key = newDesk(t).key
			d.add("", "2.0")
		},
		"is older than": func(d *desk, old []byte) { must(t, os.WriteFile(d.index(), old, 0o600)) },
		"expired": func(d *desk, _ []byte) {
			d.channel.Expires = time.Now().Add(-time.Hour)
			d.halt("1.5", false)
		},
		"not a channel": func(d *desk, _ []byte) { must(t, os.WriteFile(d.index(), []byte("<html>"), 0o600)) },
		"404":           func(d *desk, _ []byte) { must(t, os.Remove(d.index())) },
		"cannot reach":  func(d *desk, _ []byte) { d.server.Close() },
	} {
		d := newDesk(t)
		d.add("", "1.5")
		old, err := os.ReadFile(d.index())
		must(t, err)
		d.halt("1.5", true)
		n := d.device(d.config())
		n.sync()
		spoil(d, old)
		n.reboot()
		n.want(unreachable, want)
		n.wantText(n.sync().Warnings, want)
		n.wantText(n.TryRun("", name, "poll").Err, "no channel that can be used")
		n.wantUpgrade("", upgrade.Idle, 0)
		if status := n.Check(pollName); !status.Ready {
			t.Errorf("%s: the same failure is news: %s", want, status.Message)
		}
	}
}

func TestAPollWithoutNewsWritesNothing(t *testing.T) {
	d := newDesk(t)
	n := d.device(d.config() + "every = '10s'")
	n.sync()
	n.Writes()
	if status := n.Check(pollName); !status.Ready || status.RecheckIn > 10*time.Second {
		t.Errorf("got %+v", status)
	}
	n.reboot()
	n.sync()
	for _, write := range n.Writes() {
		if !strings.HasPrefix(write, "write "+runDir) {
			t.Errorf("a boot without news does this: %s", write)
		}
	}
	d.publish()
	n.wantText(n.Check(pollName).Message, "has found a change")
}

// The host calls the Check when it is asked to, but at least every half hour.
func TestPollsAreSpreadAndComeOncePerPeriod(t *testing.T) {
	for _, every := range []time.Duration{15 * time.Minute, 4 * time.Hour} {
		for _, phase := range []time.Duration{3 * time.Minute, 7 * time.Hour, 23*time.Hour + 11*time.Minute} {
			var polls int
			for uptime := time.Duration(0); uptime <= 24*time.Hour; {
				due, wait := config{Every: every}.schedule(view{Usable: true, Phase: phase}, uptime)
				if due && uptime > 0 {
					if polls++; (uptime+phase)%every != 0 {
						t.Fatalf("with the phase %s, it polls at %s", phase, uptime)
					}
				}
				uptime += min(wait, 30*time.Minute)
			}
			if want := int(24 * time.Hour / every); polls != want {
				t.Errorf("every %s, with the phase %s: %d polls a day, want %d", every, phase, polls, want)
			}
		}
	}
}

func TestAFailedPollIsRepeatedSoonAndThenEverLessOften(t *testing.T) {
	var polls int
	for uptime := time.Duration(0); uptime < 24*time.Hour; polls++ {
		due, wait := defaults().schedule(view{Problem: "down"}, uptime)
		if !due || (polls == 0 && wait != time.Second) {
			t.Fatalf("at %s: due %t, then in %s", uptime, due, wait)
		}
		uptime += wait
	}
	if polls > 110 {
		t.Errorf("%d polls in a day", polls)
	}
}

func run(t *testing.T, program string, args ...string) string {
	out, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", program, err, out)
	}
	return string(bytes.TrimSpace(out))
}

// plugIn gives the device a real block device with the desk's folder, as a folder of this name.
func (n *device) plugIn(d *desk, folder string) {
	t := n.t
	if os.Geteuid() != 0 {
		t.Skip("mounting a loop device needs root")
	}
	files, image := t.TempDir(), filepath.Join(t.TempDir(), "stick")
	must(t, os.CopyFS(filepath.Join(files, folder), os.DirFS(d.dir)))
	run(t, "mkfs.ext4", "-q", "-L", "fleet", "-d", files, image, "4M")
	loop := run(t, "losetup", "--find", "--show", "--read-only", image)
	t.Cleanup(func() {
		must(t, unmountStick(n.Host()))
		run(t, "losetup", "--detach", loop)
	})
	must(t, errors.Join(os.MkdirAll(n.Path("/dev"), 0o755), os.Symlink(loop, n.Path(loop))))
	n.WriteFile("/proc/partitions", "7 0 4096 "+filepath.Base(loop)+"\n")
}

func TestAStickServesASiteWithNoLink(t *testing.T) {
	d, old := newDesk(t), newDesk(t)
	old.key = d.key
	old.publish()
	d.channel.Expires = time.Now().Add(-time.Hour) // it was long in the post
	d.add("shop", "1.1")
	d.add("", "2.0")
	n := d.device("stick_label = 'FLEET'")
	n.want(current, "")

	n.plugIn(d, "a/b")
	n.want(unreachable, "it has no stable/channel.json")
	n.plugIn(d, "fleet (1)")
	n.want(installing, "release 2.0")
	n.wantServed(n.request.URL, "release 2.0")
	n.wantText(n.request.AllowMetered, "true")

	n.WriteFile("/proc/partitions", "")
	n.status.Phase = upgrade.Staged
	n.want(waiting, "waiting for the stick FLEET")
	n.wantReboot(false)
	n.plugIn(old, "")
	n.want(unreachable, "is older than")
	n.plugIn(d, "")
	n.want(installing, "release 2.0")
	n.wantReboot(true)
	n.runs("2.0")
	n.status.Phase = upgrade.Committed
	n.want(current, "")
	n.wantInstalls("[shop 1.1]")
}

func TestWhatABadCopyOnAStickHasSpoiledIsTriedAgainFromTheNext(t *testing.T) {
	d := newDesk(t)
	d.add("shop", "1.1")
	d.add("", "2.0")
	n := d.device("stick_label = 'FLEET'")
	n.plugIn(d, "")
	n.sync()
	n.status.Phase, n.status.Reason = upgrade.Refused, "the file is damaged"
	n.answers = map[string]appcall.Answer{"1.1": {Refused: "the file is damaged"}}
	n.want(failed, "was refused: the file is damaged")
	n.wantInstalls("[shop 1.1]")

	n.WriteFile("/proc/partitions", "")
	n.sync()
	n.answers = nil
	n.plugIn(d, "")
	n.want(installing, "release 2.0")
	n.runs("2.0")
	n.status.Phase = upgrade.Committed
	n.want(current, "")
	n.wantInstalls("[shop 1.1 shop 1.1]")
}
