package boost

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// board is a device with cpusets below top.
type board struct {
	*plugintest.Device
	t   *testing.T
	top string
}

func (b board) set(name, value string) {
	b.t.Helper()
	must(b.t, os.MkdirAll(b.Path(b.top+"/"+name), 0o755))
	must(b.t, os.WriteFile(b.Path(cpusFile(b.top+"/"+name)), []byte(value), 0o644))
}

// want takes pairs of a cgroup and its CPUs.
func (b board) want(pairs ...string) {
	b.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		got, err := readCPUs(b.Host(), cpusFile(b.top+"/"+pair[0]))
		if err != nil || got.String() != pair[1] {
			b.t.Errorf("%s has %q (%v), want %q", pair[0], got, err, pair[1])
		}
	}
}

// newV2Board stands in for cgroup v2 with plain files.
func newV2Board(t *testing.T, config string) board {
	b := board{plugintest.New(t, New()), t, v2Top}
	b.Facts.SetReadiness(sdk.Readiness{Reason: "it is starting"})
	b.WriteFile(v2Top+"/cpuset.cpus.effective", "0-3\n")
	b.set("os", "0-1\n")
	b.set("os/plain", "\n")
	b.set("os/plain/kube", "0\n")
	b.set("os/other", "1\n")
	b.Describe("cgroups = ['/os/plain/kube']\n" + config)
	return b
}

func TestEveryEndRestoresTheSetsPermanently(t *testing.T) {
	for why, bring := range map[string]func(board){
		"the device is ready": func(b board) { b.Facts.SetReadiness(sdk.Readiness{Ready: true}) },
		"cannot get ready":    func(b board) { b.Facts.SetReadiness(sdk.Readiness{Failed: true}) },
		"it has lasted 5m":    func(b board) { b.rewrite(func(s *state) { s.Uptime -= 5 * time.Minute }) },
		"host that began it":  func(b board) { b.rewrite(func(s *state) { s.Host++ }) },
	} {
		t.Run(why, func(t *testing.T) {
			b := newV2Board(t, "")
			b.Converge("boost")
			b.want("os", "0,1,2,3", "os/plain", "", "os/plain/kube", "0,1,2,3", "os/other", "1")
			if in := b.Check("boost").RecheckIn; in <= 0 || in > 5*time.Minute {
				t.Errorf("the next Check is in %s", in)
			}
			bring(b)
			if status := b.Check("boost"); !status.Drifted || !strings.Contains(status.Message, why) {
				t.Fatalf("got %+v", status)
			}
			b.Converge("boost")
			b.Facts.SetReadiness(sdk.Readiness{Reason: "it is being repaired"})
			b.Converge("boost")
			b.want("os", "0,1", "os/plain", "", "os/plain/kube", "0", "os/other", "1")
		})
	}
}

func (b board) rewrite(edit func(*state)) {
	s, err := readState(b.Host())
	must(b.t, err)
	edit(s)
	must(b.t, s.save(b.Host()))
}

func TestSomeoneElsesNewValueStays(t *testing.T) {
	b := newV2Board(t, "cpus = '2,9'")
	b.Converge("boost")
	b.want("os", "0,1,2", "os/plain/kube", "0,2")
	b.set("os/plain/kube", "1")
	b.Stop("boost")
	b.want("os", "0,1", "os/plain/kube", "1")
}

func TestWhatIsAbsentIsOnlyAWarning(t *testing.T) {
	for want, device := range map[string]*plugintest.Device{
		"no cgroup typo": newV2Board(t, "").Device, "not mounted": plugintest.New(t, New()),
	} {
		device.Describe("cgroups = ['typo']")
		device.Converge("boost")
		if warnings := device.Check("boost").Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], want) {
			t.Errorf("want %q, got %q", want, warnings)
		}
	}
}

func TestBadTablesAreRefused(t *testing.T) {
	for config, want := range map[string]string{
		"": "cgroups", "cgroups = ['../a']": "cgroups.0", "cgroups = ['/']": "cgroups.0",
		"cgroups = ['/sys/fs/cgroup/a']": "cgroups.0",
		"cgroups = ['a']\ncpus = '3-1'":  "cpus", "cgroups = ['a']\ncpus = '0-99999999'": "cpus",
		"cgroups = ['a']\nlimit = '0s'": "limit",
	} {
		if _, err := plugintest.New(t, New()).TryDescribe(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v", config, err)
		}
	}
}

// newV1Board makes an empty cpuset of the real kernel's the top of the device's
// hierarchy, so that nothing above or beside it can be reached. It returns two of its CPUs.
func newV1Board(t *testing.T) (b board, one, two string) {
	b = board{plugintest.New(t, New()), t, v1Top}
	own, _ := os.ReadFile("/proc/self/cpuset")
	parent := filepath.Join(v1Top, strings.TrimSpace(string(own)))
	available, err := readCPUs(&sdk.Host{}, cpusFile(parent))
	if err != nil || len(available) < 2 {
		t.Skip("needs cgroup v1 and two CPUs")
	}
	dir, err := os.MkdirTemp(parent, "keelson-test-")
	if err != nil {
		t.Skipf("needs root, to make a cgroup: %v", err)
	}
	t.Cleanup(func() {
		var dirs []string
		_ = filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return err
		})
		for _, dir := range slices.Backward(dirs) {
			must(t, os.Remove(dir))
		}
	})
	must(t, os.MkdirAll(b.Path(v2Top), 0o755))
	must(t, os.Symlink(dir, b.Path(v1Top)))
	b.set("", available[:2].String())
	return b, available[:1].String(), available[1:2].String()
}

func TestTheKernelTakesEachStepUnderV1(t *testing.T) {
	b, one, two := newV1Board(t)
	both := one + "," + two
	for _, name := range []string{"os", "os/kube", "os/other"} {
		b.set(name, one)
	}
	b.Facts.SetReadiness(sdk.Readiness{Reason: "it is starting"})
	b.Describe("cgroups = ['os/kube']")
	b.Converge("boost")
	b.want("os", both, "os/kube", both, "os/other", one)

	// These start during the boost, and would keep their parents wide.
	b.set("os/kube/copy", both)
	b.set("os/late", two)
	b.set("os/late/child", two)
	b.Facts.SetReadiness(sdk.Readiness{Ready: true})
	b.Converge("boost")
	b.want("os", one, "os/kube", one, "os/other", one, "os/kube/copy", one, "os/late", one, "os/late/child", one)
}
