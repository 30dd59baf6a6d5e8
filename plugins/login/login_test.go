package login

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// keyring makes keys and certificates with the real ssh-keygen.
type keyring struct {
	t   *testing.T
	dir string
}

func newKeyring(t *testing.T) keyring {
	if _, err := exec.LookPath("ssh-keygen"); err != nil {
		const why = "this test needs ssh-keygen: install openssh-client"
		if os.Getenv("CI") == "true" {
			t.Fatal(why)
		}
		t.Skip(why)
	}
	return keyring{t, t.TempDir()}
}

func (k keyring) keygen(input []byte, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(k.t.Context(), "ssh-keygen", args...)
	cmd.Dir, cmd.Stdin = k.dir, bytes.NewReader(input)
	return cmd.Output()
}

func (k keyring) make(result string, args ...string) string {
	k.t.Helper()
	_, err := k.keygen(nil, args...)
	must(k.t, err)
	return k.read(result)
}

func (k keyring) read(file string) string {
	text, err := os.ReadFile(filepath.Join(k.dir, file))
	must(k.t, err)
	return string(text)
}

func (k keyring) key(name string, options ...string) string {
	k.t.Helper()
	return k.make(name+".pub", append([]string{"-t", "ed25519", "-N", "", "-C", name, "-f", name}, options...)...)
}

func (k keyring) certify(name, id, serial string) string {
	k.t.Helper()
	k.key(name)
	return k.make(name+"-cert.pub", "-s", "ca", "-I", id, "-z", serial, "-n", "root", name+".pub")
}

// newDevice has the real ssh-keygen. The scenarios run the real sshd.
func (k keyring) newDevice(config string) *plugintest.Device {
	device := plugintest.Start(k.t, New(), config)
	device.Programs.Handle("ssh-keygen", func(_ context.Context, program sdk.Program) ([]byte, error) {
		return k.keygen(program.Input, program.Args...)
	})
	device.WriteFile(pidFile, "41\n")
	return device
}

func TestWithNoKeyNothingListens(t *testing.T) {
	k := newKeyring(t)
	device := k.newDevice(fmt.Sprintf("keys = [%q]", k.key("alice")))
	device.Converge(name)
	declaresPort := func() bool {
		return slices.ContainsFunc(device.Component(name).Contributions,
			func(c sdk.Contribution) bool { return c.To == sdk.Firewall })
	}
	if c := device.Component(name); !device.Services.Running(service) || !declaresPort() || len(c.Needs)+len(c.After) > 0 {
		t.Fatalf("with a key: %+v", c)
	}
	device.Describe("")
	if !device.Check(name).Drifted {
		t.Error("a server that still runs is not noticed")
	}
	device.Converge(name)
	if device.Services.Running(service) || declaresPort() || len(device.Check(name).Warnings) != 1 {
		t.Error("want no server, no port and a warning")
	}
}

func TestEachDeviceMakesOneHostKey(t *testing.T) {
	k := newKeyring(t)
	config := fmt.Sprintf("keys = [%q]", k.key("alice"))
	device, other := k.newDevice(config), k.newDevice(config)
	device.Converge(name)
	other.Converge(name)
	key := device.ReadFile(hostKeyFile)
	// ssh-keygen also refuses a key that others may read.
	public, err := k.keygen(nil, "-y", "-f", device.Path(hostKeyFile))
	must(t, err)
	listed, err := k.keygen(public, "-l", "-f", "-")
	must(t, err)
	detail := device.Check(name).Outputs[sdk.OutputDetail]
	if detail != "port 22, host key "+strings.Fields(string(listed))[1] {
		t.Errorf("the status says %q of %s", detail, listed)
	}

	must(t, os.RemoveAll(device.Path(sdk.RunDir)))
	device.WriteFile(pidFile, "42\n")
	if device.Converge(name); device.ReadFile(hostKeyFile) != key || other.ReadFile(hostKeyFile) == key {
		t.Error("want the same key in the next boot, and another on another device")
	}
	device.WriteFile(hostKeyFile, key[:len(key)/2])
	if !device.Check(name).Drifted || !slices.Contains(device.Converge(name), "restart "+service) {
		t.Error("a damaged key is not replaced")
	}
}

func TestSessionsEndOnlyWhenSomeoneLosesAccess(t *testing.T) {
	k := newKeyring(t)
	names := strings.NewReplacer("ALICE", fmt.Sprintf("%q", k.key("alice")), "BOB", fmt.Sprintf("%q", k.key("bob")),
		"CA", fmt.Sprintf("%q", k.key("ca")),
		"RENAMED", fmt.Sprintf("%q", "\ufeff  "+strings.Replace(k.read("alice.pub"), " alice\n", "\tAlice's laptop\r\n", 1)))
	const before = "keys = [ALICE]\nauthorities = [CA]\nprincipals = ['a']\nrevoked.serials = [1]"
	for _, c := range []struct {
		old, new string
		ends     bool
	}{
		{"[ALICE]", "[BOB, ALICE]", false},
		{"[ALICE]", "[RENAMED]", false},
		{"['a']", "['a', 'b']", false},
		{"[1]", "[]", false},
		{"[ALICE]", "[BOB]", true},
		{"[CA]", "[]", true},
		{"['a']", "['b']", true},
		{"[1]", "[1, 2]", true},
	} {
		device := k.newDevice(names.Replace(before))
		device.Converge(name)
		device.Describe(names.Replace(strings.Replace(before, c.old, c.new, 1)))
		writes := device.Converge(name)
		if ended := slices.Contains(writes, "stop "+service) || slices.Contains(writes, "restart "+service); ended != c.ends {
			t.Errorf("%s to %s: %q", c.old, c.new, writes)
		}
	}
}

func TestOpenSSHTakesWhatIsRevokedForRevoked(t *testing.T) {
	k := newKeyring(t)
	ca := k.key("ca")
	k.certify("good", "good", "1")
	k.certify("by-id", "Carol at Acme", "2")
	k.certify("by-serial", "dave", "3")
	k.certify("by-key", "erin", "4")
	device := k.newDevice(fmt.Sprintf(
		"authorities = [%q]\nrevoked = {ids = ['Carol at Acme'], serials = [3], keys = [%q, %q, %q]}",
		ca, k.read("by-key.pub"), k.certify("pasted", "frank", "5"), k.key("weak", "-t", "rsa", "-b", "1024")))
	device.Converge(name)
	must(t, os.Remove(device.Path(revocationList)))
	if !device.Check(name).Drifted {
		t.Error("a missing list, with which sshd admits nobody, is not noticed")
	}
	device.Converge(name)
	for _, file := range []string{"good-cert", "by-id-cert", "by-serial-cert", "by-key-cert", "pasted-cert", "weak"} {
		said, _ := k.keygen(nil, "-Q", "-f", device.Path(revocationList), file+".pub")
		want := ": REVOKED\n"
		if file == "good-cert" {
			want = ": ok\n"
		}
		if !strings.HasSuffix(string(said), want) {
			t.Errorf("%s: %s", file, said)
		}
	}
}

func TestMistakesInTheConfigAreNamed(t *testing.T) {
	k := newKeyring(t)
	ca := k.key("ca")
	putty, err := k.keygen(nil, "-e", "-f", "ca.pub")
	must(t, err)
	keys := func(text string) string { return fmt.Sprintf("keys = [%q]", text) }
	device := k.newDevice("")
	for config, want := range map[string]string{
		keys(k.read("ca")):                             "keys.0: is a private key",
		keys(string(putty)):                            "ssh-keygen -i",
		keys(ca + ca):                                  "several lines",
		keys(strings.TrimSpace(ca) + " " + ca):         "several keys",
		keys(ca[:40]):                                  "not a whole public key",
		keys("~/.ssh/id_ed25519.pub"):                  "not a whole public key",
		keys(`cert-authority ` + ca):                   "has options",
		keys(k.certify("alice", "alice", "1")):         "is a certificate",
		keys(k.key("weak", "-t", "rsa", "-b", "1024")): "too weak",
		"principals = ['a, b']":                        "principals.0",
		`revoked.ids = ["a\nkey: b"]`:                  "revoked.ids.0",
		"revoked.ids = ['ticket #7']":                  "revoked.ids.0",
		"revoked.serials = [0]":                        "revoked.serials.0",
		"port = 65536":                                 "port: must be",
		"password = 'x'":                               "unknown key",

		fmt.Sprintf("authorities = [%q]\nprincipals = []", ca): "principals: is empty",
	} {
		if _, err := device.TryDescribe(config); !strings.Contains(fmt.Sprint(err), want) ||
			strings.Contains(fmt.Sprint(err), "BEGIN") {
			t.Errorf("%.60s: got %v, want %q", config, err, want)
		}
	}
}
