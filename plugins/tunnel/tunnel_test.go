package tunnel

import (
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
)

const hostKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAID7DxY2c+qTQ6VVGiM53db4Bk9z7rSkL5k49w6OfTs8O"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newKey(t *testing.T, passphrase string) string {
	t.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	block, err := ssh.MarshalPrivateKey(key, "")
	if passphrase != "" {
		block, err = ssh.MarshalPrivateKeyWithPassphrase(key, "", []byte(passphrase))
	}
	must(t, err)
	return string(pem.EncodeToMemory(block))
}

func table(server, key string) string {
	return fmt.Sprintf("server = %q\nhost_keys = [%q]\nname = 'berlin.a'\nprivate_key = %q\n", server, hostKey, key)
}

func start(t *testing.T, config string) *plugintest.Device {
	t.Helper()
	device := plugintest.Start(t, New(), config)
	device.Converge(name)
	return device
}

func TestTheServiceFollowsTheTable(t *testing.T) {
	config := table("hub.test", newKey(t, ""))
	device := start(t, config)
	if c := device.Component(name); !device.Services.Running(service) || !c.BestEffort || len(c.Needs)+len(c.After) > 0 {
		t.Fatalf("with a whole table: %+v", c)
	}
	if writes := device.Converge(name); len(writes) > 0 {
		t.Errorf("with no change: %q", writes)
	}
	device.Describe(table("hub.test", newKey(t, "")))
	if writes := device.Converge(name); !slices.Contains(writes, "restart "+service) {
		t.Errorf("with another key: %q", writes)
	}
	device.Describe(config[:strings.Index(config, "private_key")])
	if !device.Check(name).Drifted {
		t.Error("a link that has lost its key is not noticed")
	}
	device.Converge(name)
	_, err := os.Stat(device.Path(keyFile))
	if warnings := device.Check(name).Warnings; device.Services.Running(service) || err == nil ||
		!strings.Contains(fmt.Sprint(warnings), "plugins.tunnel.private_key is not set") {
		t.Errorf("want no service and no key, and a warning: %q", warnings)
	}
}

func TestTheStatusSaysWhyTheLinkIsDown(t *testing.T) {
	device := start(t, table("hub.test", newKey(t, "")))
	for state, want := range map[string]string{
		"up":                                    "up, as berlin.a on hub.test []",
		"connecting":                            "connecting to hub.test []",
		"no sockets":                            "listen in the folder berlin.a;",
		"Host key verification failed.":         "is not in host_keys",
		"a@hub: Permission denied (publickey).": "whose account is site-6e9fa9f01b4a111b",
		"Timeout, server hub.test not responding.":                 "stopped answering",
		"ssh: connect to host hub.test port 22: Permission denied": "down: connect to host hub.test port 22: Permission",
		"\x1b[2Jbye" + strings.Repeat("!", 999):                    "down: [2Jbye" + strings.Repeat("!", quoteLimit-6) + "]",
	} {
		device.Check(name)
		if device.WriteFile(stateFile, state+"\n"); !device.CheckIsDue(name) {
			t.Errorf("%q is not noticed", state)
		}
		status := device.Check(name)
		said := fmt.Sprintln(status.Outputs[sdk.OutputDetail], status.Warnings)
		if !status.Ready || !strings.Contains(said, want) || (status.Outputs[reportedFact] == "up") != (state == "up") {
			t.Errorf("for %q, want %q in %+v", state, want, status)
		}
	}
}

func TestOpenSSHReadsTheConfigAsMeant(t *testing.T) {
	if _, err := exec.LookPath("ssh"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("this test needs ssh: install openssh-client")
	}
	key := newKey(t, "")
	for server, want := range map[string][]string{
		"hub.test":          {"hostname hub.test", "port 22"},
		" Hub.test:443 ":    {"hostname hub.test", "port 443"},
		"2001:db8::1":       {"hostname 2001:db8::1", "port 22"},
		"[2001:db8::1]":     {"hostname 2001:db8::1", "port 22"},
		"[2001:db8::1]:443": {"hostname 2001:db8::1", "port 443"},
	} {
		device := start(t, table(server, key)+"ssh_port = 2222\napi_port = 0")
		out, err := exec.CommandContext(t.Context(), "ssh", "-G", "-F", device.Path(configFile), "sockets").Output()
		must(t, err)
		want = append(want, "stricthostkeychecking true", "serveraliveinterval 60",
			"remoteforward /berlin.a/ssh [127.0.0.1]:2222")
		for _, line := range want {
			if !strings.Contains(string(out), "\n"+line+"\n") || strings.Count(string(out), "\nremoteforward ") != 1 {
				t.Errorf("for %q, want %q and one socket in:\n%s", server, line, out)
			}
		}
	}
}

func TestPastedKeysGiveTheSameFiles(t *testing.T) {
	key := newKey(t, "")
	clean := start(t, table("hub.test", key))
	pasted := start(t, strings.Replace(table("hub.test", "\r\n  "+strings.ReplaceAll(key, "\n", "\r\n  ")),
		hostKey, `\ufeff[hub.test]:22 `+hostKey+` root@hub\r\n`, 1))
	for _, file := range []string{keyFile, hostsFile} {
		if clean.ReadFile(file) != pasted.ReadFile(file) {
			t.Errorf("%s differs", file)
		}
	}
}

func TestMistakesInTheConfigAreNamed(t *testing.T) {
	key := newKey(t, "")
	for config, want := range map[string]string{
		"server = 'hub.test'":                               "host_keys: must name the server's key",
		"server = 'me@hub.test'":                            "must name no user",
		"server = 'ssh://hub.test'":                         "must be HOST or HOST:PORT",
		"server = 'hub.test:0'":                             "must be HOST or HOST:PORT",
		"server = '-oProxyCommand=id'":                      "must be HOST or HOST:PORT",
		`server = "hub\nPort 1"`:                            "must be HOST or HOST:PORT",
		"host_keys = ['SHA256:abc']":                        "not its fingerprint",
		"host_keys = ['" + hostKey[:60] + "']":              "is cut short",
		"host_keys = ['@cert-authority * " + hostKey + "']": "the server's plain key",
		"host_keys = ['@revoked * " + hostKey + "']":        "the server's plain key",
		"name = '../berlin'":                                "name: must be",
		"name = '" + strings.Repeat("a", 93) + "'":          "name: must be at most 92",
		"private_key = '" + hostKey + "'":                   "must be the private half",
		fmt.Sprintf("private_key = %q", key[:200]):          "must be the private half",
		fmt.Sprintf("private_key = %q", newKey(t, "x")):     "has a passphrase",
		"keepalive = '0s'":                                  "keepalive: must be",
		"api_port = 70000":                                  "api_port: must be",
		"ssh_port = 0\napi_port = 0":                        "nothing could be reached",
	} {
		if _, err := plugintest.New(t, New()).TryDescribe(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("for %s, want %q in: %v", config, want, err)
		}
	}
}
