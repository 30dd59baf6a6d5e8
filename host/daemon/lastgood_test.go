package daemon_test

import (
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/operator/cli"
)

// withAPI has "top" stand for the API, which needs "base" and not "aside".
const withAPI = twoFiles + `provides = ["kubernetes-api"]
[plugins.files.keep.aside]
content = "3"
`

// bootUntilGood returns once the config is kept as the last good one.
func bootUntilGood(t *testing.T, tables string) *device {
	t.Helper()
	d := newDevice(t, nil, tables)
	d.installFixture()
	d.boot()
	d.awaitGood()
	return d
}

func (d *device) awaitGood() {
	d.Helper()
	d.eventually("the device is ready", func() bool { return strings.Contains(d.log.String(), "the device is ready") })
}

func TestAConfigThatCannotApplyFallsBackToTheLastGoodOne(t *testing.T) {
	d := bootUntilGood(t, withAPI)
	d.configure(strings.Replace(withAPI, `"1"`, `"refused"`, 1))
	for range 2 { // the first fallback must not make the config a good one
		d.boot()
		d.eventuallySays("status", "THE CONFIG IS BROKEN", "base cannot apply it", "will not have it", "the device is ready")
	}
	d.configure(strings.Replace(withAPI, `"1"`, `"mended"`, 1))
	d.expect("reload", 0)
	d.eventually("the mended config is applied", func() bool { return d.kept("base") == "mended" })
}

func TestNoFallbackWhereItWouldNotHelpOrCouldHarm(t *testing.T) {
	for name, tables := range map[string]string{
		"the API does not need it":  strings.Replace(withAPI, `"3"`, `"refused"`, 1),
		"its settings are the same": "log.level = 'debug'\n" + withAPI,
		"it is another cluster":     "cluster.endpoint = 'other.invalid:6443'\n" + withAPI,
	} {
		t.Run(name, func(t *testing.T) {
			d := bootUntilGood(t, withAPI)
			d.halt()
			if !strings.Contains(tables, "refused") {
				d.write("/kept/base.refused", "")
				d.must(os.Remove(d.path("/kept/base")))
			}
			d.configure(tables)
			d.boot()
			d.eventuallySays("status", "will not have it")
			d.expect("wait --timeout 1s", cli.ExitNotReady)
			if strings.Contains(d.log.String(), "the config is broken") {
				t.Error("it fell back")
			}
		})
	}
}

func TestADropInThatAPowerCutEmptiedDoesNotReplaceTheLastGoodConfig(t *testing.T) {
	d := newDevice(t, nil, twoFiles)
	d.installFixture()
	d.write(config.DeviceDir+"/site.toml", "plugins.files.keep.top.content = 'of the site'")
	d.boot()
	d.awaitGood()
	d.write(config.DeviceDir+"/site.toml", "")
	for range 2 {
		d.boot()
		d.eventuallySays("status", "THE CONFIG IS BROKEN", "site.toml: the file is empty", "the device is ready")
		if got := d.kept("top"); got != "of the site" {
			t.Fatalf("the device runs with %q", got)
		}
	}
}

func TestTheConfigOfATrialIsNotKeptAsAGoodOne(t *testing.T) {
	d := bootUntilGood(t, withAPI)
	d.halt()
	d.write("/proc/cmdline", "keelson.slot=b keelson.trial=1800")
	d.configure(strings.Replace(withAPI, `"1"`, `"tried"`, 1))
	d.boot()
	d.awaitGood()
	d.expect("wait", 0)
	d.halt()
	d.write("/proc/cmdline", "keelson.slot=a")
	d.configure("[broken")
	d.boot()
	d.expect("wait", 0)
	if got := d.kept("base"); got != "1" {
		t.Errorf("it fell back to the config with %q", got)
	}
}
