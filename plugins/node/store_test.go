package node

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
)

func program(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join(os.Getenv("KEELSON_TEST_PROGRAMS"), name))
	if err == nil {
		_, err = os.Stat(path)
	}
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("$KEELSON_TEST_PROGRAMS has no %s: run make test, which gets it", name)
	}
	must(t, err)
	return path
}

func tarOf(t *testing.T, files map[string]string) string {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for name, content := range files {
		must(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
		_, err := w.Write([]byte(content))
		must(t, err)
	}
	must(t, w.Close())
	return archive.String()
}

// savedImage is as docker save writes it.
func savedImage(t *testing.T, name string) string {
	layer := tarOf(t, map[string]string{"name": name})
	return tarOf(t, map[string]string{
		"layer.tar": layer,
		"config.json": fmt.Sprintf(`{"os": "linux", "architecture": %q, `+
			`"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`,
			runtime.GOARCH, sha256.Sum256([]byte(layer))),
		"manifest.json": fmt.Sprintf(`[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, name),
	})
}

// ctrCall runs ctr on an input.
type ctrCall func(input string, args ...string) string

// withContainerd boots the device, and runs the real containerd on its store for as long as use takes.
func withContainerd(t *testing.T, device *plugintest.Device, use func(ctrCall)) {
	t.Helper()
	must(t, os.RemoveAll(device.Path(sdk.RunDir)))
	device.Services.SetStatus(containerdService, sdk.ServiceStatus{})
	device.Converge("containerd")
	run, err := os.MkdirTemp("", "store") // t.TempDir is too long for a socket
	must(t, err)
	defer func() { must(t, os.RemoveAll(run)) }()
	must(t, os.WriteFile(run+"/config.toml", []byte(`version = 3
imports = []
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri",
	"io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images"]`), 0o600))
	daemon := exec.Command("sh", "-c", `mount -t tmpfs tmpfs /run && exec "$@"`, "sh", program(t, "containerd"),
		"--config", run+"/config.toml", "--root", device.Path(containerdRoot), "--state", run, "--address", run+"/socket")
	daemon.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	must(t, daemon.Start())
	defer func() { _, _ = daemon.Process.Kill(), daemon.Wait() }()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(run + "/socket"); err == nil {
			break
		}
	}
	use(func(input string, args ...string) string {
		ctr := exec.Command(program(t, "ctr"), append([]string{"--address", run + "/socket", "-n", "k8s.io"}, args...)...)
		ctr.Stdin = strings.NewReader(input)
		var complaints strings.Builder
		ctr.Stderr = &complaints
		output, err := ctr.Output()
		if err != nil {
			t.Fatalf("ctr %s: %v: %s", args, err, &complaints)
		}
		return string(output)
	})
}

func TestARebuiltStoreKeepsTheImagesThatNoArchiveCarries(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("containerd needs root")
	}
	const early, late, carried = "example.org/early:1", "example.org/late:1", "example.org/carried:1"
	databases := containerdStore("").databases("native")
	for database, want := range map[string]string{databases[0]: early, databases[1]: early + " " + late} {
		t.Run(filepath.Base(database), func(t *testing.T) {
			device := newDevice(t)
			device.Board.Images.Snapshotter = "native"
			device.Describe("")
			load := func(ctr ctrCall, name string) {
				ctr(savedImage(t, name), "images", "import", "--local", "--snapshotter=native", "-")
			}
			withContainerd(t, device, func(ctr ctrCall) {
				load(ctr, early)
				load(ctr, carried)
				ctr("", "images", "label", carried, importedLabel+"="+importedValue)
			})
			withContainerd(t, device, func(ctr ctrCall) { load(ctr, late) })
			must(t, os.Truncate(device.Path(containerdRoot+"/"+database), 100))
			withContainerd(t, device, func(ctr ctrCall) {
				if got := strings.Join(strings.Fields(ctr("", "images", "list", "--quiet")), " "); got != want {
					t.Errorf("containerd has %q, want %q", got, want)
				}
				// That takes every blob, and a snapshotter that works.
				ctr(ctr("", "images", "export", "--local", "-", early), "images", "import", "--local", "--snapshotter=native", "-")
				load(ctr, carried)
			})
			warning := strings.Join(device.Check("containerd").Warnings, "")
			if !strings.Contains(warning, "was damaged") ||
				strings.Contains(warning, "are gone") == strings.Contains(want, late) {
				t.Errorf("the warning is %q", warning)
			}
		})
	}
}

func TestADatabaseThatDoesNotFitInMemoryIsNotDamaged(t *testing.T) {
	const variable, gibibyte = "KEELSON_TEST_DATABASE", 1 << 30
	if file := os.Getenv(variable); file != "" {
		must(t, unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: 32 * gibibyte, Max: 32 * gibibyte}))
		wantError(t, viewDatabase(file, everyBucket, walkBucket), "cannot allocate memory")
		must(t, findDamage(file))
		return
	}
	file := filepath.Join(t.TempDir(), "db")
	must(t, os.WriteFile(file, soundDatabase(t), 0o600))
	must(t, os.Truncate(file, 64*gibibyte)) // a hole
	limited := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	limited.Env = append(os.Environ(), variable+"="+file)
	if output, err := limited.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

func TestAContainerdThatIsTooOldIsNamed(t *testing.T) {
	current, err := os.ReadFile(program(t, "containerd"))
	must(t, err)
	device := newDevice(t)
	for want, content := range map[string][]byte{
		"":                            current,
		"needs containerd 2.1 or new": bytes.ReplaceAll(current, []byte("bin_dirs"), []byte("whatever")),
	} {
		device.WriteFile(containerdProgram, string(content))
		for _, c := range device.Describe("") {
			if c.Name == "containerd" && (!strings.Contains(c.Invalid, want) || (c.Invalid == "") != (want == "")) {
				t.Errorf("got %q, want %q", c.Invalid, want)
			}
		}
	}
	must(t, os.Remove(device.Path(containerdProgram)))
	device.Describe("")
	device.Converge("containerd")
	for version, want := range map[string]int{"v2.0.6": 1, "2.1.0": 0, "v2.4.2+unknown": 0, "main": 0} {
		device.Runtime.SetVersion(version)
		if warnings := device.Check("containerd").Warnings; len(warnings) != want {
			t.Errorf("%s: got %q", version, warnings)
		}
	}
}
