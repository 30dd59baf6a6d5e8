package disks

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/datadisk"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/plugintest"
)

const (
	mib        = 1 << 20
	mountsFile = "/proc/self/mountinfo"
)

// box is a device whose disks are plain files under its root, with a sysfs to match. The programs are the real ones.
// Only the kernel's part is played: a mount is a line in the mount table. Give the disks names that no machine has,
// since lsblk opens the real /dev for a device that lacks an attribute.
type box struct {
	*plugintest.Device
	t       *testing.T
	numbers map[string]string
	locked  map[string]bool
	// cutAfter names a program after which the power fails, once.
	cutAfter string
	// bootMounts are the lines that the mount table starts with, after the root's.
	bootMounts string
}

func newBox(t *testing.T) *box {
	t.Parallel()
	b := &box{t: t, numbers: map[string]string{}, locked: map[string]bool{}}
	b.Device = plugintest.New(t, newPlugin(b))
	b.Programs.Handle("", b.runConfined)
	b.reboot()
	return b
}

func (b *box) must(err error) {
	b.t.Helper()
	addontest.WantError(b.t, err, "")
}

// runConfined refuses a command that could reach this machine's own disks.
func (b *box) runConfined(_ context.Context, program sdk.Program) ([]byte, error) {
	paths := slices.DeleteFunc(slices.Clone(program.Args), func(arg string) bool { return !path.IsAbs(arg) })
	isOutside := func(file string) bool { return !strings.HasPrefix(file+"/", b.Root+"/") }
	if len(paths) == 0 || slices.ContainsFunc(paths, isOutside) {
		b.t.Errorf("`%s` is not confined to the device", program)
		return nil, errors.New("refused")
	}
	command := b.command(program.Name, program.Args...)
	command.Stdin = bytes.NewReader(program.Input)
	output, err := command.Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		return output, &sdk.ExitError{Code: exit.ExitCode(), Stderr: string(exit.Stderr)}
	} else if program.Name == b.cutAfter && !slices.Contains(program.Args, "--no-act") {
		b.cutAfter = ""
		return nil, errors.New("the power failed")
	}
	return output, err
}

func (b *box) command(program string, args ...string) *exec.Cmd {
	if _, err := exec.LookPath(program); err != nil {
		program = "/sbin/" + program // which is not on every user's PATH
	}
	return exec.CommandContext(b.t.Context(), program, args...)
}

// run runs a program on a disk, as somebody else would have.
func (b *box) run(disk, program string, args ...string) string {
	b.t.Helper()
	output, err := b.command(program, append(args, b.Path("/dev/"+disk))...).CombinedOutput()
	if err != nil {
		b.t.Fatalf("%s, from e2fsprogs or util-linux: %v\n%s", program, err, output)
	}
	return strings.TrimSpace(string(output))
}

func (b *box) link(from, to string) {
	b.must(errors.Join(os.MkdirAll(filepath.Dir(b.Path(from)), 0o755), os.Symlink(to, b.Path(from))))
}

// plug adds a blank disk, or brings back one that was unplugged. Each attribute is FILE=VALUE.
func (b *box) plug(disk string, size int64, attributes ...string) {
	number := fmt.Sprintf("8:%d", 16*len(b.numbers))
	b.numbers[disk] = number
	dir := "devices/port-" + disk + "/host0/block/" + disk
	for _, attribute := range append([]string{
		"dev=" + number, fmt.Sprint("size=", size/512), "ro=0", "queue/rotational=0", "device/model=Acme",
	}, attributes...) {
		file, value, _ := strings.Cut(attribute, "=")
		b.must(os.MkdirAll(b.Path(path.Dir("/sys/"+dir+"/"+file)), 0o755))
		b.must(os.WriteFile(b.Path("/sys/"+dir+"/"+file), []byte(value+"\n"), 0o644))
	}
	b.link("/sys/block/"+disk, "../"+dir)
	b.link("/sys/dev/block/"+number, "../../"+dir)
	b.WriteFile("/dev/"+disk, "")
	b.must(os.Truncate(b.Path("/dev/"+disk), size))
}

// unplug returns the file that has the disk's contents.
func (b *box) unplug(disk string) string {
	shelf := filepath.Join(b.t.TempDir(), disk)
	b.must(errors.Join(os.Remove(b.Path("/sys/block/"+disk)), os.Remove(b.Path("/sys/dev/block/"+b.numbers[disk])),
		os.Rename(b.Path("/dev/"+disk), shelf)))
	return shelf
}

func (b *box) plugBack(disk, shelf string) {
	info, err := os.Stat(shelf)
	b.must(err)
	b.plug(disk, info.Size())
	b.must(os.Rename(shelf, b.Path("/dev/"+disk)))
}

func (b *box) scribble(disk string, offset int64, data string) {
	file, err := os.OpenFile(b.Path("/dev/"+disk), os.O_WRONLY, 0)
	b.must(err)
	_, err = file.WriteAt([]byte(data), offset)
	b.must(errors.Join(err, file.Close()))
}

// untouched returns a function that fails the test if the disk is no longer byte for byte as it is now.
func (b *box) untouched(disk string) func() {
	digest := func() string {
		file, err := os.Open(b.Path("/dev/" + disk))
		b.must(err)
		hash := sha256.New()
		_, err = io.Copy(hash, file)
		b.must(errors.Join(err, file.Close()))
		return string(hash.Sum(nil))
	}
	before := digest()
	return func() {
		b.t.Helper()
		if digest() != before {
			b.t.Errorf("%s has been written to", disk)
		}
	}
}

func (b *box) uuid(disk string) string {
	b.t.Helper()
	return b.run(disk, "blkid", "--probe", "--output=value", "--match-tag=UUID")
}

func (b *box) reboot() { b.WriteFile(mountsFile, "1 0 0:1 / / rw - ext4 system rw\n"+b.bootMounts) }

func (b *box) loseRecords() { b.must(b.State.Delete(b.t.Context(), recordsKey)) }

// settle applies a disk's component and returns its status.
func (b *box) settle(disk string) sdk.Status {
	b.t.Helper()
	b.Apply(componentOf(disk))
	return b.Check(componentOf(disk))
}

func (b *box) wantMounted(name, disk string) {
	b.t.Helper()
	addontest.WantReady(b.t, b.settle(name), "")
	addontest.WantText(b.t, b.ReadFile(mountsFile), datadisk.MountPoint(name)+" rw - ext4 /dev/"+disk+" ")
}

// offered returns the line of config that a message suggests.
func (b *box) offered(message string) string {
	b.t.Helper()
	line := regexp.MustCompile(`wipe = "\w+"`).FindString(message)
	if line == "" {
		b.t.Fatalf("nothing is offered in: %s", message)
	}
	return line
}

func (b *box) mount(device, dir string) error {
	disk := path.Base(device)
	line := fmt.Sprintf("2 1 %s / %s rw - ext4 /dev/%s rw\n", b.numbers[disk], strings.TrimPrefix(dir, b.Root), disk)
	b.WriteFile(mountsFile, b.ReadFile(mountsFile)+line)
	return nil
}

func (b *box) unmount(dir string) error {
	line := regexp.MustCompile(`.* ` + strings.TrimPrefix(dir, b.Root) + ` .*\n`)
	b.WriteFile(mountsFile, line.ReplaceAllString(b.ReadFile(mountsFile), ""))
	return nil
}

func (b *box) lock(dir string) error {
	b.locked[dir] = true
	return nil
}

func (b *box) isLocked(dir string) bool { return b.locked[dir] }
