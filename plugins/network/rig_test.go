package network

import (
	"context"
	"net/netip"
	"os"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// fakeKernel stands in for the kernel and the LAN. The scenarios have the real ones, and the real NetworkManager.
type fakeKernel struct {
	mu  sync.Mutex
	now []iface
	// answers returns who answers.
	answers func() reach
	// failure, if set, is returned once in place of the next answer.
	failure error
}

func (k *fakeKernel) interfaces() ([]iface, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.now, nil
}

func (k *fakeKernel) reach(context.Context, question) (reach, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.failure; err != nil {
		k.failure = nil
		return nil, err
	}
	return k.answers(), nil
}

type device struct {
	*plugintest.Device
	t      *testing.T
	kernel *fakeKernel
}

func newDevice(t *testing.T) device {
	kernel := &fakeKernel{answers: func() reach { return nil }}
	d := device{plugintest.New(t, definition(kernel, 50*time.Millisecond)), t, kernel}
	for _, program := range []string{"nmcli", "nft"} {
		d.Programs.Handle(program, func(context.Context, sdk.Program) ([]byte, error) { return nil, nil })
	}
	d.addCard("eth0", "52:54:00:00:00:01", "igb", "")
	return d
}

func (d device) addCard(name, mac, driver, deviceType string) {
	dir := path.Join(interfacesDir, name)
	d.WriteFile(dir+"/type", "1\n")
	d.WriteFile(dir+"/address", mac+"\n")
	d.WriteFile(dir+"/uevent", "DEVTYPE="+deviceType+"\nINTERFACE="+name+"\n")
	if driver != "" {
		d.WriteFile(dir+"/device/uevent", "")
		d.must(os.Symlink("../../bus/pci/drivers/"+driver, d.Path(dir+"/device/driver")))
	}
}

func (d device) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

// run puts a table into effect, and leaves the device as one that has been ready.
func (d device) run(table string) {
	d.t.Helper()
	d.Describe(table)
	d.Converge(componentName)
	d.WriteFile(wellknown.LastGoodConfig, "{}")
}

func (d device) reboot(id string) {
	d.must(os.RemoveAll(d.Path(sdk.RunDir)))
	d.WriteFile("/proc/sys/kernel/random/boot_id", id)
}

// profiles returns their content by id.
func (d device) profiles() map[string]string {
	all := map[string]string{}
	entries, _ := os.ReadDir(d.Path(profilesDir))
	for _, entry := range entries {
		content, _ := os.ReadFile(d.Path(path.Join(profilesDir, entry.Name())))
		all[strings.TrimSuffix(entry.Name(), profileSuffix)] = string(content)
	}
	return all
}

func gatewayAt(address, mac string) machine {
	return machine{Address: netip.MustParseAddr(address), MAC: mac, Pings: true, Gateway: true}
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("want %q in:\n%s", part, got)
		}
	}
}
