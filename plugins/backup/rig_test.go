package backup

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/recovery"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

const (
	// testdata/repository is an empty one with this password, whose key takes no time to derive.
	password = "password = 'test password'\n"
	onUSB    = "repository = '/mnt/usb/repository'\n" + password
	// nodeName is the one in httptest's certificate.
	nodeName   = "example.com"
	volume     = "/var/lib/local-storage/pvc-1"
	rootMount  = "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n"
	usbMount   = "2 1 8:17 / /mnt/usb rw - ext4 /dev/sdb1 rw\n"
	bulkMount  = "3 1 8:33 / /var/lib/disks/bulk rw - ext4 /dev/sdc1 rw\n"
	mountsFile = "/proc/self/mountinfo"
)

// box is a device that runs the real restic. Its engine is a script that prints a file as the cluster's snapshot.
type box struct {
	*plugintest.Device
	t *testing.T
	// alive has a value while the old device answers with its certificate.
	alive chan struct{}
	// meddle, if set, sees each command line before it runs.
	meddle func(*sdk.Program) error
	boots  int
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, got any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Fatalf("got %q, want %q", fmt.Sprint(got), want)
	}
}

func skipUnless(t *testing.T, has bool, advice string) {
	t.Helper()
	if !has && os.Getenv("CI") == "true" {
		t.Fatal(advice)
	} else if !has {
		t.Skip(advice)
	}
}

func needProgram(t *testing.T, name, from string) {
	t.Helper()
	_, err := exec.LookPath(name)
	skipUnless(t, err == nil, fmt.Sprintf("this test needs %s on the PATH: install it from %s", name, from))
}

func newBox(t *testing.T, config string) *box {
	needProgram(t, "restic", "Debian 13 or conda-forge")
	b := &box{t: t, alive: make(chan struct{}, 1)}
	api := httptest.NewUnstartedServer(nil)
	api.Config.ErrorLog = log.New(io.Discard, "", 0)
	api.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		if len(b.alive) == 0 {
			return nil, net.ErrClosed
		}
		return nil, nil
	}}
	api.StartTLS()
	t.Cleanup(api.Close)
	b.Device = plugintest.New(t, definition([]uint16{netip.MustParseAddrPort(api.Listener.Addr().String()).Port()}))
	b.Programs.Handle("", b.execute)
	must(t, os.CopyFS(b.Path("/mnt/usb/repository"), os.DirFS("testdata/repository")))
	b.WriteFile(mountsFile, rootMount+usbMount+bulkMount)
	b.WriteFile("/etcd", "the cluster's state")
	b.script("keelson", `[ "$*" = "cluster snapshot --plain" ] && cat etcd`)
	b.setCluster("cluster-1")
	b.setBlank(false)
	b.reboot()
	b.Describe("silence = '0s'\n" + config)
	return b
}

func (b *box) script(name, body string) {
	b.WriteFile("/bin/"+name, "#!/bin/sh\n"+body+"\n")
	must(b.t, os.Chmod(b.Path("/bin/"+name), 0o755))
}

func (b *box) execute(ctx context.Context, program sdk.Program) ([]byte, error) {
	if strings.Contains(program.String(), "test password") {
		b.t.Errorf("the password is on a command line: %s", program)
	}
	if b.meddle != nil {
		if err := b.meddle(&program); err != nil {
			return nil, err
		}
	}
	command := exec.CommandContext(ctx, program.Name, program.Args...)
	command.Dir, command.Stdin = b.Root, bytes.NewReader(program.Input)
	command.Env = []string{"PATH=" + b.Path("/bin") + ":" + os.Getenv("PATH")}
	out, err := command.Output()
	if exit, exited := errors.AsType[*exec.ExitError](err); exited {
		return out, &sdk.ExitError{Code: exit.ExitCode(), Stderr: string(exit.Stderr)}
	}
	return out, err
}

func has(program *sdk.Program, word string) bool { return slices.Contains(program.Args, word) }

func (b *box) restic(args ...string) *exec.Cmd {
	command := exec.CommandContext(b.t.Context(), "restic", append(args, "--no-cache", "--quiet")...)
	command.Env = []string{"RESTIC_PASSWORD=test password", "RESTIC_REPOSITORY=" + b.Path("/mnt/usb/repository")}
	return command
}

func (b *box) setCluster(uid string) {
	b.Kube.Put(kubeobject.New("v1", "Namespace", "", "kube-system", nil))
	b.Kube.Edit(sdk.Ref{APIVersion: "v1", Kind: "Namespace", Name: "kube-system"}, func(o sdk.Object) {
		o.Set(uid, "metadata", "uid")
	})
}

func (b *box) setBlank(blank bool) {
	b.Facts.SetOutput(recovery.Blank, recovery.OutputBlank, fmt.Sprint(blank))
}

func (b *box) setUptime(seconds int) {
	b.WriteFile("/proc/uptime", fmt.Sprintf("%d.00 0.00\n", seconds))
}

func (b *box) reboot() {
	b.boots++
	must(b.t, os.RemoveAll(b.Path("/run")))
	b.setUptime(5)
	b.Facts.SetNode(sdk.NodeFacts{
		Name: nodeName, Address: netip.MustParseAddr("127.0.0.1"), Interface: "lo", Role: sdk.ControlPlane,
		BootID: fmt.Sprint("boot-", b.boots),
	})
}

// replace puts the device's disk aside, as /old-var, and boots on a blank one.
func (b *box) replace() {
	must(b.t, os.RemoveAll(b.Path("/old-var")))
	must(b.t, os.Rename(b.Path("/var"), b.Path("/old-var")))
	b.setBlank(true)
	b.reboot()
}

// recover returns what the engine is offered, and then plays an engine that has taken it.
func (b *box) recover() (snapshot string) {
	b.t.Helper()
	b.Converge(recovery.Search)
	b.Converge(recovery.Restore)
	offer, err := recovery.Offered(b.t.Context(), b.Host())
	must(b.t, err)
	if offer.Snapshot != "" {
		snapshot = b.ReadFile(offer.Snapshot)
	}
	b.setBlank(false)
	b.Converge(recovery.Restore)
	b.wantAbsent(offeredDir)
	return snapshot
}

func (b *box) wantAbsent(file string) {
	b.t.Helper()
	if _, err := os.Lstat(b.Path(file)); err == nil {
		b.t.Fatalf("%s is there", file)
	}
}

func (b *box) listed() (backups []listed) {
	b.t.Helper()
	must(b.t, json.Unmarshal([]byte(b.Run("backup", "list", "--json")), &backups))
	return backups
}

func (b *box) wantNumbers(want ...int) {
	b.t.Helper()
	var got []int
	for _, backup := range b.listed() {
		got = append(got, backup.Number)
	}
	if !slices.Equal(got, want) {
		b.t.Fatalf("the repository has the backups %v, want %v", got, want)
	}
}

func (b *box) refusal(args ...string) error { return b.TryRun("", "backup", args...).Err }
