package k3s

import (
	"net/netip"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/k3srelease"
)

const current = "v1.34.3+k3s1"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}

func wantError(t *testing.T, err error, wanted ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("want an error with %q", wanted)
	}
	wantText(t, err.Error(), wanted...)
}

// script answers the two questions that the plugin asks a binary.
func script(version string) string {
	return "#!/bin/sh\necho 'k3s version " + version + " (0000)'\necho '   --debug, -v value   --kubelet-arg value'\n"
}

// node is a device on which k3s is only started on paper.
type node struct {
	*plugintest.Device
	t *testing.T
}

func newNode(t *testing.T, table string) node {
	t.Helper()
	n := node{plugintest.New(t, New()), t}
	n.Board.Cluster.Engine = engineName
	n.carry(current)
	n.Services.SetStatus(serviceName, sdk.ServiceStatus{})
	n.Kube.Handle("/readyz", func(sdk.Request) ([]byte, error) { return nil, nil })
	n.configure(table)
	return n
}

func (n node) carry(version string) {
	n.WriteFile(k3srelease.Program, script(version))
	must(n.t, os.Chmod(n.Path(k3srelease.Program), 0o755))
}

// configure turns off the kubelet's health port, at which nothing listens.
func (n node) configure(table string) { n.Describe("kubelet.healthzPort = 0\n" + table) }

func (n node) moveTo(address netip.Addr) {
	facts, err := n.Host().Facts.Node(n.t.Context())
	must(n.t, err)
	facts.Address = address
	n.Facts.SetNode(facts)
}

// boot applies all up to the service, and says whether k3s was started.
func (n node) boot() (started bool) {
	n.t.Helper()
	n.Writes() // forgets the earlier ones
	for _, name := range []string{membershipName, programName, filesName, serviceName} {
		n.Apply(name)
		if status := n.Check(name); !status.Ready {
			n.t.Fatalf("%s: %+v", name, status)
		}
	}
	return slices.ContainsFunc(n.Writes(), func(write string) bool {
		return strings.Contains(write, "start") && strings.HasSuffix(write, " "+serviceName)
	})
}

// reboot does to the device what a power cut would.
func (n node) reboot(table string) {
	must(n.t, os.RemoveAll(n.Path(sdk.RunDir)))
	n.Services.SetStatus(serviceName, sdk.ServiceStatus{})
	n.configure(table)
}

func (n node) joinState() joinState {
	r, err := readJoinState(n.t.Context(), n.Host())
	must(n.t, err)
	return r
}

func (n node) dropIn(name string) string { return n.ReadFile(path.Join(configDir, name)) }

func (n node) has(file string) bool { return exists(n.Host(), file) }

func (n node) runs() string {
	target, err := os.Readlink(n.Path(binDir + "/k3s"))
	must(n.t, err)
	return target
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if err := try(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func newKeys(t *testing.T) bootstrap.Authorities {
	keys, err := bootstrap.NewAuthorities(time.Now())
	must(t, err)
	return keys
}
