package contract

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"keelson.dev/keelson/host/hosttest/kubetest"
	"keelson.dev/keelson/host/hosttest/realhost"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/serve"
)

// TestMain is also the plugin, when the real host starts the test binary under that name.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == pluginName {
		serve.Plugin(plugin())
	}
	os.Exit(m.Run())
}

// host is one of the two hosts, with the plugin on it.
type host interface {
	// run has the plugin take one step, and returns what was not as the step expects.
	run(step string) error
	// catchUp lets the host react to changes, and says whether more reactions may follow.
	catchUp() bool
}

func testContract(t *testing.T, h host) {
	for _, step := range steps() {
		t.Run(step.name, func(t *testing.T) {
			err := h.run(step.name)
			// The deadline only bounds a failing test. It is short of the host's periodic Check.
			for deadline := time.Now().Add(30 * time.Second); err != nil && step.eventually; {
				more := h.catchUp()
				if err = h.run(step.name); !more || time.Now().After(deadline) {
					break
				}
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestTheHostInMemory(t *testing.T) {
	device := plugintest.Start(t, plugin(), "")
	device.Facts.SetNode(sdk.NodeFacts{
		Name: nodeName, Address: netip.MustParseAddr(nodeAddress), Interface: "lo",
		Role: sdk.ControlPlane, BootID: realhost.BootID,
	})
	device.Programs.Handle("complain", func(_ context.Context, program sdk.Program) ([]byte, error) {
		return program.Input, &sdk.ExitError{Code: 3, Stderr: program.Args[0] + "\n"}
	})
	h := inMemory{device}
	for h.catchUp() {
	}
	testContract(t, h)
}

// inMemory plays the scheduler, but calls a Check only when the device says that it is due.
type inMemory struct{ device *plugintest.Device }

func (h inMemory) run(step string) error { return h.device.TryRun("", "step", step).Err }

func (h inMemory) catchUp() (called bool) {
	for _, name := range h.device.Names() {
		if h.device.CheckIsDue(name) {
			called = true
			if h.device.Check(name).Drifted {
				h.device.Apply(name)
			}
		}
	}
	return called
}

func TestTheRealHost(t *testing.T) {
	server := kubetest.Start(t)
	device := realhost.New(t)
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	device.Install(pluginName, self)
	device.WriteFile("/usr/bin/complain", "#!/bin/sh\ncat\necho \"$1\" >&2\nexit 3\n")
	if err := errors.Join(
		os.Chmod(device.Root+"/usr/bin/complain", 0o755), os.Symlink(server.Kubeconfig, device.Root+kubeconfig),
	); err != nil {
		t.Fatal(err)
	}
	device.Boot("[plugins." + pluginName + "]\n")
	device.Wait("steps")
	testContract(t, onDevice{device})
}

type onDevice struct{ device *realhost.Device }

func (h onDevice) run(step string) error {
	if output, code := h.device.Keelson("step", step); code != 0 {
		return errors.New(output)
	}
	return nil
}

func (onDevice) catchUp() bool {
	time.Sleep(20 * time.Millisecond)
	return true
}
