package installer

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"keelson.dev/keelson/host/hosttest/testenv"
)

const (
	mib = 1 << 20
	// enough is the size of disk that the rig's plan asks for.
	enough = 16 * mib
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is a machine whose disks are files, with the real sfdisk and wipefs. It stands in for preinit.
type rig struct {
	t        *testing.T
	plan     Plan
	payload  fstest.MapFS
	identity Identity
	disks    []Disk
	// prepared has the drop-in that each disk was given.
	prepared map[string]string
	console  strings.Builder
	// onSay is called with each line on the console.
	onSay func(line string)
	// toType is entered a line at a time, whenever the installer waits. The boot ends when there is no more.
	toType []string
	typed  chan string
	cancel context.CancelFunc
}

func newRig(t *testing.T) *rig {
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin")
	for _, program := range []string{"sfdisk", "wipefs", "mkfs.ext4"} {
		if _, err := exec.LookPath(program); err != nil {
			testenv.Skip(t, "needs %s, which `sudo make deps` installs", program)
		}
	}
	r := &rig{
		t: t, payload: fstest.MapFS{}, prepared: map[string]string{}, onSay: func(string) {},
		identity: Identity{Serials: []string{"sn1"}},
	}
	r.plan = Plan{Title: "board 1.0", DiskSize: enough, Devices: []Device{
		{Name: "berlin/a", Serial: "SN1", DropIn: r.file("sites/berlin/a.toml", "a's secret")},
		{Name: "berlin/b", MACs: []string{"02:00:00:00:00:02"}, DropIn: r.file("sites/berlin/b.toml", "b's secret")},
	}}
	for i, name := range []string{"keelson-boot", "keelson-a", DataPartition} {
		r.plan.Partitions = append(r.plan.Partitions, PlannedPartition{
			Partition{Name: name, Type: "linux", Start: int64(i+1) * mib / SectorSize, Size: mib / SectorSize},
			r.file(name+".img", strings.Repeat(name, 5000)),
		})
	}
	return r
}

func (r *rig) file(path, content string) File {
	r.payload[path] = &fstest.MapFile{Data: []byte(content)}
	file, err := Describe(path, strings.NewReader(content))
	must(r.t, err)
	return file
}

// plug adds a disk of zeros, and runs a script on it as $1.
func (r *rig) plug(name string, size int64, script string) *Disk {
	r.t.Helper()
	disk := Disk{Name: name, Path: filepath.Join(r.t.TempDir(), name), Size: size, SectorSize: SectorSize}
	must(r.t, errors.Join(os.WriteFile(disk.Path, nil, 0o600), os.Truncate(disk.Path, size)))
	r.shell(disk, script)
	r.disks = append(r.disks, disk)
	return &r.disks[len(r.disks)-1]
}

func (r *rig) shell(disk Disk, script string) string {
	r.t.Helper()
	output, err := run(r.t.Context(), "", "sh", "-ec", script, "sh", disk.Path)
	must(r.t, err)
	return strings.TrimSpace(string(output))
}

func (r *rig) Identity() Identity { return r.identity }
func (r *rig) Disks() []Disk      { return append([]Disk(nil), r.disks...) }

func (r *rig) Prepare(_ context.Context, disk Disk, dropIn []byte) error {
	r.prepared[disk.Name] = string(dropIn)
	return nil
}

func (r *rig) Write(line []byte) (int, error) {
	r.onSay(string(line))
	if bytes.Contains(line, []byte("Waiting for")) || bytes.Contains(line, []byte("already installed")) {
		if len(r.toType) == 0 {
			r.cancel()
		} else {
			r.typed <- r.toType[0]
			r.toType = r.toType[1:]
		}
	}
	return r.console.Write(line)
}

func (r *rig) boot() error {
	if r.payload[PlanFile] == nil {
		var plan strings.Builder
		must(r.t, r.plan.Encode(&plan))
		r.file(PlanFile, plan.String())
	}
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	r.console.Reset()
	r.cancel, r.typed = cancel, make(chan string, 8)
	return Installer{Payload: r.payload, Machine: r, Console: r, Typed: r.typed}.Run(ctx)
}

func (r *rig) read(disk Disk) []byte {
	data, err := os.ReadFile(disk.Path)
	must(r.t, err)
	return data
}

// has says whether a disk has a partition's content in its place.
func (r *rig) has(disk Disk, p PlannedPartition) bool {
	return bytes.HasPrefix(r.read(disk)[p.offset():], r.payload[p.Content.Path].Data)
}

// changes returns the names of the disks that a boot changes.
func (r *rig) changes() (names []string, _ error) {
	before := map[string][]byte{}
	for _, disk := range r.disks {
		before[disk.Path] = r.read(disk)
	}
	err := r.boot()
	for _, disk := range r.disks {
		if old, known := before[disk.Path]; !known || !bytes.Equal(old, r.read(disk)) {
			names = append(names, disk.Name)
		}
	}
	return names, err
}

func (r *rig) wantInstalls(name string) {
	r.t.Helper()
	changed, err := r.changes()
	if err != nil || strings.Join(changed, " ") != name {
		r.t.Fatalf("want only %s written, and got %v (%v):\n%s", name, changed, err, &r.console)
	}
	for _, disk := range r.disks {
		for _, p := range r.plan.Partitions {
			if disk.Name == name && !r.has(disk, p) {
				r.t.Errorf("%s lacks %s", name, p.Name)
			}
		}
	}
}

func (r *rig) wantRefuses(reason string) {
	r.t.Helper()
	changed, err := r.changes()
	if err == nil || len(changed) > 0 || !strings.Contains(r.console.String()+err.Error(), reason) {
		r.t.Errorf("want %q and nothing written, and got %v (%v):\n%s", reason, changed, err, &r.console)
	}
}
