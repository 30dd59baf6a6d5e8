//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/scenario"
)

const (
	loginBoard = `
cluster.engine = ""
plugins.manifests.enabled = false
` + fixture.DeviceBuild

	makeLoginKeys = `mkdir /var/keys && cd /var/keys
for name in alice bob stranger ca carol dave guest; do ssh-keygen -q -t ed25519 -N '' -C $name -f $name; done
ssh-keygen -q -s ca -I carol -n field-service carol.pub
ssh-keygen -q -s ca -I dave -n field-service dave.pub
ssh-keygen -q -s ca -I guest -n root guest.pub`

	// loginCommand takes a key's name, and what to run. It accepts only the first host key that it has seen.
	loginCommand = "ssh -F none -o BatchMode=yes -o ConnectTimeout=2 -o IdentitiesOnly=yes " +
		"-o StrictHostKeyChecking=accept-new -o UserKnownHostsFile=/var/keys/known -i /var/keys/%s root@10.77.0.10 %s"
)

// loginLab is a device, and a technician's laptop beside it.
type loginLab struct {
	device, laptop scenario.Node
}

func newLoginLab(t *testing.T, init osimage.Init) loginLab {
	lab, board := scenario.NewLab(t), scenario.File(t, "board.toml", loginBoard)
	var l loginLab
	l.device = scenario.Up(t, lab, "device", "--init", string(init), "--config", board)
	l.laptop = scenario.Up(t, lab, "laptop", "--init", string(init), "--config", board)
	l.laptop.Shell(t, makeLoginKeys)
	l.device.Wait(t)
	return l
}

// write gives the device a drop-in, in which $NAME stands for that public key.
func (l loginLab) write(t *testing.T, table string) {
	t.Helper()
	text := os.Expand("[plugins.login]\n"+table, func(name string) string {
		return l.laptop.Run(t, "cat", "/var/keys/"+name+".pub")
	})
	l.device.Run(t, "sh", "-ec", `mkdir -p "${0%/*}" && echo "$1" >"$0" && sync`,
		"/var/lib/keelson/config.d/login.toml", text)
}

func (l loginLab) configure(t *testing.T, table string) {
	t.Helper()
	l.write(t, table)
	l.device.Shell(t, "keelson validate && keelson reload && keelson wait")
}

func (l loginLab) wantAdmitted(t *testing.T, key string) {
	t.Helper()
	if got := l.laptop.Shell(t, fmt.Sprintf(loginCommand, key, "'echo $(id -un) $(uname -n)'")); got != "root device" {
		t.Errorf("%s is %q", key, got)
	}
}

// wantRefused also shows that the server offers no other method than keys.
func (l loginLab) wantRefused(t *testing.T, key string) {
	t.Helper()
	said := l.laptop.Shell(t, "! "+fmt.Sprintf(loginCommand, key, "true 2>&1"))
	if !strings.Contains(said, "Permission denied (publickey).") {
		t.Errorf("%s is told: %s", key, said)
	}
}

// openSession returns a function that waits for the session to have ended.
func (l loginLab) openSession(t *testing.T, key string) (awaitEnd func()) {
	t.Helper()
	l.laptop.Shell(t, fmt.Sprintf(loginCommand, key, "-f -tt sleep 4242 </dev/null >/dev/null 2>&1"))
	l.device.Await(t, "the session", "pgrep -fx 'sleep 4242'")
	return func() {
		l.device.Await(t, "the session to end", "! pgrep -fx 'sleep 4242'")
		l.laptop.Await(t, "the client to end", "! pgrep -x ssh")
	}
}

func (l loginLab) awaitConsole(t *testing.T, want string) {
	t.Helper()
	summary, err := l.device.Rig.Summary(t.Context())
	scenario.Must(t, err)
	scenario.Eventually(t, "the console to show "+want, func(context.Context) error {
		console, err := os.ReadFile(summary.Console)
		if text := strings.ReplaceAll(string(console), "\r", ""); err == nil && !strings.Contains(text, want) {
			return fmt.Errorf("it ends with:\n%s", text[max(0, len(text)-500):])
		}
		return err
	})
}

const loginTable = `
keys = ["$alice", "$bob"]
authorities = ["$ca"]
principals = ["field-service"]
`

func TestDeviceLogin(t *testing.T) {
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		l := newLoginLab(t, init)
		const nothingListens = `[ -z "$(ss -Htln sport = 22)" ]`
		scenario.Step(t, "it is off by default", func(t *testing.T) { l.device.Shell(t, nothingListens) })
		scenario.Step(t, "a key and a certificate get in", func(t *testing.T) {
			l.configure(t, loginTable)
			l.wantAdmitted(t, "alice")
			l.wantAdmitted(t, "carol")
			seen := l.laptop.Shell(t, "ssh-keygen -l -f /var/keys/known | cut -d' ' -f2")
			l.device.Shell(t, "keelson status | grep -F 'host key "+seen+"'")
		})
		// sshd stops answering an address after more than three failures in a row, until it restarts.
		scenario.Step(t, "nothing else does", func(t *testing.T) {
			l.wantRefused(t, "stranger")
			l.wantRefused(t, "guest")
			l.wantRefused(t, "alice -o BatchMode=no -o PreferredAuthentications=password,keyboard-interactive")
		})
		scenario.Step(t, "a removal and a revocation take effect", func(t *testing.T) {
			awaitEnd := l.openSession(t, "alice")
			l.configure(t, strings.Replace(loginTable, `"$alice",`, "", 1)+`revoked.ids = ["carol"]`)
			awaitEnd()
			l.wantRefused(t, "alice")
			l.wantRefused(t, "carol")
			l.wantAdmitted(t, "dave")
		})
		scenario.Step(t, "so does turning it off", func(t *testing.T) {
			awaitEnd := l.openSession(t, "bob")
			l.configure(t, "enabled = false")
			awaitEnd()
			l.device.Await(t, "sshd to stop", nothingListens)
		})
		scenario.Step(t, "the console says what to read out", func(t *testing.T) {
			version := l.device.Shell(t, "keelson status --json | jq -r .release")
			l.awaitConsole(t, "Node:     device\nAddress:  10.77.0.10\nVersion:  ")
			l.awaitConsole(t, "Status:   "+l.device.Run(t, "keelson", "why")+"\n")
			l.device.Shell(t, "agetty --show-issue </dev/console | grep -F 'Keelson "+version+"'")
		})
	})
}

func TestDeviceLoginWhenTheRestIsBroken(t *testing.T) {
	scenario.Soak(t)
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		l := newLoginLab(t, init)
		l.configure(t, `keys = ["$alice"]`)
		l.wantAdmitted(t, "alice")
		scenario.Step(t, "adding a key ends no session", func(t *testing.T) {
			l.openSession(t, "alice")
			l.configure(t, loginTable)
			l.wantAdmitted(t, "bob")
			l.device.Shell(t, "pgrep -fx 'sleep 4242'")
		})
		scenario.Step(t, "after a power cut the node gets no address of its own", func(t *testing.T) {
			l.write(t, loginTable+"[node]\ninterface = 'missing0'")
			l.device.Cut(t)
			l.device.Up(t)
			l.device.Wait(t, "login")
			l.wantAdmitted(t, "alice")
			why := l.laptop.Await(t, "the cause", fmt.Sprintf(loginCommand, "alice", "keelson why | grep missing0"))
			l.awaitConsole(t, "Status:   "+why+"\n")
		})
		scenario.Step(t, "a login prompt follows the status", func(t *testing.T) {
			l.device.Shell(t, "setsid agetty --noclear - <>/dev/console >&0 2>&0 &")
			l.awaitConsole(t, "device login: ")
			l.write(t, loginTable+"[node]\ninterface = 'missing1'")
			why := l.device.Await(t, "the new cause", "keelson reload >/dev/null && keelson why | grep missing1")
			l.awaitConsole(t, "Status:   "+why+"\n\ndevice login: ")
		})
		scenario.Step(t, "it is turned off while Keelson is down", func(t *testing.T) {
			l.write(t, "enabled = false")
			l.device.Shell(t, restartKeelson(init))
			l.device.Await(t, "sshd to stop", "! pgrep -x sshd")
		})
	})
}
