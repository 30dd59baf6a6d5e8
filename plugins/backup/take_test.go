package backup

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(data) // it never fails
	return string(data)
}

func TestPruningGoesByNumbersWhileTheClockRunsBackwards(t *testing.T) {
	t.Parallel()
	b := newBox(t, onUSB+"keep = 2")
	must(t, b.restic("backup", "--tag=someone-elses", b.Path("/etcd")).Run())
	b.WriteFile(volume+"/large", noise(4<<20))
	for i, year := range []string{"2070", "2026", "cut", "1970"} {
		b.WriteFile(volume+"/data", year)
		b.meddle = func(program *sdk.Program) error {
			if year == "cut" && has(program, tag(partTag, headPart)) {
				return errors.New("cut")
			} else if year != "cut" && has(program, "backup") {
				program.Args = append(program.Args, "--time", year+"-01-01 00:00:00")
			}
			return nil
		}
		if err := b.refusal("now"); (err != nil) != (year == "cut") {
			t.Fatalf("backup %d: %v", i+1, err)
		}
	}
	b.wantNumbers(2, 4)
	if snapshots, _ := os.ReadDir(b.Path("/mnt/usb/repository/snapshots")); len(snapshots) != 5 {
		t.Errorf("%d snapshots are left, want two backups of two parts, and the stranger's", len(snapshots))
	}
	if last := b.listed()[1]; last.Size < 4<<20 || last.Added > 64<<10 {
		t.Errorf("a backup of %d bytes, of which 4 had changed, has added %d", last.Size, last.Added)
	}
	b.replace()
	b.recover()
	wantText(t, b.ReadFile(volume+"/data"), "1970")
}

func TestNothingIsPrunedFromADamagedRepository(t *testing.T) {
	t.Parallel()
	b := newBox(t, onUSB+"keep = 1")
	b.WriteFile(volume+"/large", noise(1<<20))
	b.Run("backup", "now")
	packs, _ := filepath.Glob(b.Path("/mnt/usb/repository/data/*/*"))
	for _, pack := range packs {
		if info, _ := os.Stat(pack); info.Size() > 1<<19 {
			must(t, os.Remove(pack))
		}
	}
	wantText(t, b.refusal("now"), "backup 2 is made, but no old one is deleted: restic check failed")
	b.wantNumbers(1, 2)
}

func TestAVolumeThatIsGoneIsNotBackedUpAway(t *testing.T) {
	t.Parallel()
	b := newBox(t, onUSB)
	b.WriteFile(volume+"/data", "data")
	pv := kubeobject.New("v1", "PersistentVolume", "", "pvc-1", sdk.Object{
		"spec": sdk.Object{"local": sdk.Object{"path": volume}}, "status": sdk.Object{"phase": "Bound"},
	})
	b.Kube.Put(pv)
	b.Run("backup", "now")
	wantText(t, b.refusal("restore", volume), "it has data")
	wantText(t, b.refusal("restore", "/var/lib/other"), "no backup has the folder")
	must(t, os.RemoveAll(b.Path(volume)))
	wantText(t, b.refusal("now"), `run "keelson backup restore `+volume+`"`)
	b.Run("backup", "restore", volume)
	wantText(t, b.ReadFile(volume+"/data"), "data")

	must(t, os.RemoveAll(b.Path(volume)))
	b.Kube.Drop(pv.Ref())
	b.Run("backup", "now")
}

// leaveLock kills a restic that has locked the repository.
func (b *box) leaveLock() {
	command := b.restic("backup", "--stdin")
	input, err := command.StdinPipe()
	must(b.t, errors.Join(err, command.Start()))
	for locks := []string(nil); len(locks) == 0; time.Sleep(10 * time.Millisecond) {
		locks, _ = filepath.Glob(b.Path("/mnt/usb/repository/locks/" + strings.Repeat("?", 64)))
	}
	must(b.t, command.Process.Kill())
	_, _ = command.Wait(), input.Close() // it was killed
}

func TestStaleLocksClearThemselves(t *testing.T) {
	t.Parallel()
	b := newBox(t, onUSB)
	b.leaveLock()
	b.Run("backup", "now")

	b.leaveLock()
	b.Programs.Handle("sh", func(ctx context.Context, program sdk.Program) ([]byte, error) {
		out, err := b.execute(ctx, program)
		if has(&program, "cat") {
			out = []byte(strings.Replace(string(out), `"hostname": "`, `"hostname": "another-`, 1))
		}
		return out, err
	})
	wantText(t, b.refusal("now"), `restic on the machine "another-`)
	b.reboot()
	b.setUptime(int(staleAfter.Seconds()))
	b.Run("backup", "now")
}

func TestAPodThatWritesIsPausedAndAlwaysResumed(t *testing.T) {
	b := newBox(t, onUSB)
	t.Setenv("PATH", b.Path("/bin")+":"+os.Getenv("PATH"))
	calls := filepath.Join(t.TempDir(), "calls")
	b.script("ctr", `shift 5; echo "$*" >>`+calls)
	wantCalls := func(want string) {
		t.Helper()
		got, _ := os.ReadFile(calls)
		if _ = os.Remove(calls); string(got) != want {
			t.Fatalf("ctr was called with %q, want %q", got, want)
		}
	}
	for _, name := range []string{"1", "2"} {
		folder, pod := "/var/lib/local-storage/pvc-"+name, kubeobject.New("v1", "Pod", "shop", "pod-"+name, nil)
		b.WriteFile(folder+"/data", "old")
		pod.Set(nodeName, "spec", "nodeName")
		b.Kube.Put(pod)
		uid := b.Kube.Object(pod.Ref()).String("metadata", "uid")
		mounts := b.Path("/var/lib/kubelet/pods/" + uid + "/volumes/kubernetes.io~local-volume")
		must(t, errors.Join(os.MkdirAll(mounts, 0o700), os.Symlink(b.Path(folder), mounts+"/pvc-"+name)))
	}
	b.Runtime.SetRunning(
		sdk.Container{ID: "c1", Namespace: "shop", Pod: "pod-1"}, sdk.Container{ID: "c2", Namespace: "shop", Pod: "pod-2"})
	var writes int
	var failure error
	b.Programs.Handle("sh", func(ctx context.Context, program sdk.Program) ([]byte, error) {
		if has(&program, tag(partTag, pausedPart)) && failure != nil {
			return nil, failure
		}
		out, err := b.execute(ctx, program)
		if has(&program, tag(partTag, foldersPart)) {
			writes++
			err = errors.Join(err, os.WriteFile(b.Path(volume+"/data"), fmt.Append(nil, "write ", writes), 0o644))
		}
		return out, err
	})
	failure = errors.New("too slow")
	wantText(t, b.TryRun("", "backup", "now").Stderr, "may be inconsistent for "+volume+",")
	wantCalls("pause c1\nresume c1\n")

	failure = nil
	b.Run("backup", "now")
	wantCalls("pause c1\nresume c1\n")

	b.WriteFile(pausedFile, `["c1"]`)
	b.Describe("")
	b.Converge(resumeName)
	wantCalls("resume c1\n")
	b.Describe("silence = '0s'\n" + onUSB)

	b.replace()
	b.recover()
	wantText(t, b.ReadFile(volume+"/data"), "write 2")
}

func TestNoPodIsPausedForMoreThanCanBeRead(t *testing.T) {
	users := map[string][]string{"db": {"p"}, "db-log": {"p"}, "disk": {"vm"}, "quiet": {"q"}, "shared": {"p", "q"}}
	folders, pods := choosePaused(users, map[string]int64{"db": 10, "disk": 1000, "unused": 1}, 100)
	if !slices.Equal(folders, []string{"db", "db-log"}) || !slices.Equal(pods, []string{"p"}) {
		t.Errorf("it would pause %v for %v", pods, folders)
	}
}

func TestARestoreSaysWhichCopiesMayBeInconsistent(t *testing.T) {
	t.Parallel()
	b := newBox(t, onUSB+"pause = '0s'")
	b.WriteFile(volume+"/disk.img", "old")
	b.meddle = func(program *sdk.Program) error {
		if has(program, tag(partTag, foldersPart)) {
			return os.WriteFile(b.Path(volume+"/journal"), nil, 0o644)
		}
		return nil
	}
	b.Run("backup", "now")
	must(t, os.RemoveAll(b.Path(volume)))
	wantText(t, b.TryRun("", "backup", "restore", volume).Stderr, "may not fit together")
	b.replace()
	b.recover()
	b.Converge(sdk.Backup)
	wantText(t, b.Check(sdk.Backup).Warnings, "may be inconsistent for "+volume)
}
