package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/plugintest"
)

// start gives the device a udevadm. Like the real one, it keeps a device's
// properties beside the device, and applies only the rules that it has loaded.
func start(t *testing.T) *plugintest.Device {
	device, loaded := plugintest.Start(t, plugin(), ""), false
	device.Programs.Handle("udevadm", func(_ context.Context, program sdk.Program) ([]byte, error) {
		properties := device.Path(program.Args[len(program.Args)-1] + "/properties")
		switch program.Args[0] {
		case "control":
			_, err := os.Stat(device.Path(ruleFile))
			loaded = err == nil
		case "trigger":
			if loaded {
				return nil, os.WriteFile(properties, []byte("SUBSYSTEM=usb\nUSBREADER=1\n"), 0o644)
			}
		case "info":
			return os.ReadFile(properties)
		}
		return nil, nil
	})
	return device
}

func plug(device *plugintest.Device, port, vendor string) {
	device.WriteFile(bus+"/"+port+"/idVendor", vendor+"\n")
	device.WriteFile(bus+"/"+port+"/idProduct", "00ac\n")
	device.WriteFile(bus+"/"+port+"/properties", "SUBSYSTEM=usb\n")
}

func TestAReaderThatIsPluggedInAtBootGoesToThePod(t *testing.T) {
	device := start(t)
	plug(device, "1-1", "8087")
	plug(device, "1-2", "1234")
	writes := device.Converge("usbreader")
	want := []string{"run udevadm control --reload", "run udevadm trigger --settle /sys/bus/usb/devices/1-2"}
	if !slices.Equal(writes[:2], want) {
		t.Errorf("it did %q", writes)
	}
	pod := manifest.Containers(device.Render("usbreader")[0])[0].Object("securityContext")
	rule := device.ReadFile(ruleFile)
	if !strings.Contains(rule, fmt.Sprintf(`GROUP="%v"`, pod["runAsGroup"])) {
		t.Errorf("the pod runs as %v, and the rule is %s", pod, rule)
	}
}

func TestItFollowsTheCable(t *testing.T) {
	device := start(t)
	device.Apply("usbreader")
	device.Kube.MarkReady()
	for _, port := range []string{"1-2", "2-1"} {
		if status := device.Check("usbreader"); status.Drifted || !strings.Contains(status.Message, "to be plugged in") {
			t.Fatalf("with no reader it says %+v", status)
		}
		if !slices.Contains(device.Watched(), "devices:usb") {
			t.Fatal("a reader would not wake the Check")
		}
		plug(device, port, "1234")
		if status := device.Check("usbreader"); !status.Drifted {
			t.Fatalf("before udev has seen the reader it says %+v", status)
		}
		device.Converge("usbreader")
		if err := os.RemoveAll(device.Path(bus + "/" + port)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestUdevsErrorReachesTheOperator(t *testing.T) {
	device := start(t)
	plug(device, "1-2", "1234")
	device.Programs.Handle("udevadm", func(context.Context, sdk.Program) ([]byte, error) {
		return nil, &sdk.ExitError{Code: 1, Stderr: "Unknown device\n"}
	})
	const want = "run `udevadm info --query=property /sys/bus/usb/devices/1-2`: exit status 1: Unknown device"
	if err := device.TryApply("usbreader"); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v", err)
	}
}
