package build

import (
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"strings"
	"testing"

	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

const (
	credentialsBoard = `cluster.endpoint = "192.0.2.5:6443"
[plugins.tunnel]
server = "hub.test"
host_keys = ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAID7DxY2c+qTQ6VVGiM53db4Bk9z7rSkL5k49w6OfTs8O"]
[plugins.channel]
[plugins.report]
url = "https://monitor.test/api/v1/write"
`
	credentialsRows = "site,node,role\nberlin,a,control-plane\nberlin,x,worker\nkiosk,,\n"
)

func TestEachDeviceGetsItsOwnCredentials(t *testing.T) {
	private, public, err := artifact.NewKey()
	must(t, err)
	s := newRig(t).newSite(t, credentialsBoard,
		map[string]string{"release.key": string(private), "release.pub": string(public)})
	must(t, os.Chmod(s.dir+"/release.key", 0o600))
	checker, err := NewDropInChecker(t.Context(), s.cache, s.options())
	must(t, err)
	defer checker.Close()
	for name, test := range map[string]func(fleetRig, *testing.T){
		"the servers' lists match the drop-ins": fleetRig.listsCredentials,
		"later runs keep them":                  fleetRig.keepsCredentials,
		"deleting a file withdraws them":        fleetRig.withdrawsCredentials,
		"what the user gives stays":             fleetRig.leavesGivenCredentials,
		"one row gives a site its labels":       fleetRig.sharesSiteWideKeys,
	} {
		t.Run(name, func(t *testing.T) { test(fleetRig{s, checker, t.TempDir() + "/sites"}, t) })
	}
}

// provisions returns the folder's files.
func (r fleetRig) provisions(t *testing.T, csv string) map[string]string {
	t.Helper()
	_, err := r.run(t, csv)
	must(t, err)
	return r.files(t)
}

func (r fleetRig) listsCredentials(t *testing.T) {
	files := r.provisions(t, credentialsRows)
	var keys, passwords string
	distinct := map[string]bool{}
	for _, device := range [][2]string{{"berlin/a", "berlin.a"}, {"berlin/x", "berlin.x"}, {"kiosk/kiosk", "kiosk"}} {
		plugins, name := r.dropIn(t, device[0]+".toml").Object("plugins"), device[1]
		site, _, _ := strings.Cut(name, ".")
		wantSame(t, []any{plugins.Get("tunnel", "name"), plugins.Get("report", "username"), plugins.Get("report", "site")},
			[]any{name, name, site})
		key, password := plugins.String("tunnel", "private_key"), plugins.String("report", "password")
		distinct[key], distinct[password] = true, true
		file := t.TempDir() + "/key"
		must(t, os.WriteFile(file, []byte(key), 0o600))
		public, err := run.Output(exec.CommandContext(t.Context(), "ssh-keygen", "-y", "-f", file))
		must(t, err)
		hash := sha1.Sum([]byte(password))
		keys += fmt.Sprintln(strings.TrimSpace(public), name)
		passwords += fmt.Sprintln(name + ":{SHA}" + base64.StdEncoding.EncodeToString(hash[:]))
	}
	wantSame(t, []any{files["tunnel.authorized_keys"], files["report.htpasswd"], len(distinct)}, []any{keys, passwords, 6})
}

func (r fleetRig) keepsCredentials(t *testing.T) {
	first := r.provisions(t, credentialsRows)
	if !maps.Equal(first, r.provisions(t, credentialsRows)) {
		t.Error("a second run has changed a file")
	}
	off := r.provisions(t, "site,node,role,plugins.tunnel.enabled\n"+
		"berlin,a,control-plane,no\nberlin,x,worker,no\nkiosk,,,no\n")
	wantSame(t, []any{off["tunnel.authorized_keys"], strings.Contains(off["kiosk/kiosk.toml"], "private_key")},
		[]any{"", false})
	if !maps.Equal(first, r.provisions(t, credentialsRows)) {
		t.Error("a run with the plugin off has lost the keys")
	}
	must(t, os.WriteFile(r.out+"/kiosk/kiosk.credentials", []byte("{"), 0o600))
	r.fails(t, credentialsRows, "kiosk.credentials is damaged")
}

func (r fleetRig) withdrawsCredentials(t *testing.T) {
	const list = "tunnel.authorized_keys"
	first := strings.SplitAfter(r.provisions(t, credentialsRows)[list], "\n")
	withoutKiosk := strings.TrimSuffix(credentialsRows, "kiosk,,\n")
	wantSame(t, r.provisions(t, withoutKiosk)[list], strings.Join(first, ""))
	must(t, os.Remove(r.out+"/kiosk/kiosk.toml"))
	must(t, os.Remove(r.out+"/berlin/x.credentials"))
	outcome, err := r.run(t, withoutKiosk)
	must(t, err)
	for _, list := range []string{list, "report.htpasswd"} {
		want := list + " shuts out the earlier credentials of berlin.x, kiosk."
		if !strings.Contains(fmt.Sprint(outcome.Notes), want) {
			t.Errorf("want %q in %q", want, outcome.Notes)
		}
	}
	next := strings.SplitAfter(r.files(t)[list], "\n")
	if len(next) != 3 || next[0] != first[0] || next[1] == first[1] || !strings.HasSuffix(next[1], " berlin.x\n") {
		t.Errorf("want kiosk gone, and a new key only for berlin.x: %q", next)
	}
}

func (r fleetRig) leavesGivenCredentials(t *testing.T) {
	files := r.provisions(t, "site,plugins.report.username,plugins.report.password,plugins.report.url\n"+
		"account,acme\nchosen,,open-sesame\nplain,,,http://monitor.test/api/v1/write\n")
	password := func(site string) any { return r.dropIn(t, site+"/"+site+".toml").Get("plugins", "report", "password") }
	wantSame(t, []any{password("account"), password("chosen"), password("plain")}, []any{nil, "open-sesame", nil})
	wantSame(t, files["report.htpasswd"], "chosen:{SHA}piGucRdTwGb7+i3S1svNik60+fw=\n")
	r.fails(t, "site,plugins.tunnel.name\nkiosk,till\n", "cell B2 (plugins.tunnel.name): no private_key is made")
}

func (r fleetRig) sharesSiteWideKeys(t *testing.T) {
	const header = "site,node,role,plugins.channel.labels.ring\n"
	r.fails(t, header+"berlin,a,control-plane,first\nberlin,x,worker,last\n", "a site's nodes must agree")
	r.provisions(t, header+"berlin,a,control-plane,\nberlin,x,worker,first\n")
	channel := r.dropIn(t, "berlin/a.toml").Object("plugins", "channel")
	wantSame(t, []any{channel.Get("site"), channel.Get("labels", "ring")}, []any{"berlin", "first"})
}
