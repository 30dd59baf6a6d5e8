package daemon_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/daemon"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const (
	hasty   = "components.base.stall = '1s'\n"
	dropIn  = config.DeviceDir + "/site.toml"
	gaveWay = "THE CONFIG IS BROKEN"

	brokenLog = "the config is broken"
)

func TestANewConfigThatKeepsTheAPIDownGivesWay(t *testing.T) {
	for name, takeUp := range map[string]func(*device){
		"at a boot":   (*device).boot,
		"at a reload": func(d *device) { d.expect("reload", 0) },
	} {
		t.Run(name, func(t *testing.T) {
			d := bootUntilGood(t, hasty+withAPI)
			d.write(dropIn, "\nplugins.files.keep.base.content = 'hangs'")
			takeUp(d)
			d.eventually("it has failed twice", func() bool { return strings.Count(d.log.String(), brokenLog) == 2 })
			d.eventuallySays("status", gaveWay, "a program that never answers", "the device is ready",
				"it changes plugins.files.keep.base.content at "+dropIn+":2")
			if got := d.kept("base"); got != "1" {
				t.Errorf("the device runs with %q", got)
			}
		})
	}
}

func TestAConfigComesBackIfTheLastGoodOneDoesNoBetter(t *testing.T) {
	d := bootUntilGood(t, hasty+withAPI)
	d.halt()
	d.write("/kept/base.hangs", "")
	d.write(dropIn, "plugins.files.keep.base.content = 'innocent'")
	d.boot()
	d.eventually("it has tried both", func() bool {
		status, _ := d.keelson("status")
		return strings.Contains(d.log.String(), "does no better") && d.kept("base") == "innocent" &&
			!strings.Contains(status, gaveWay)
	})
}

// bootStalled boots with an innocent new config, and a cause of stalls that lasts until it is cleared.
func bootStalled(t *testing.T, cmdline string) (d *device, clearCause func()) {
	t.Helper()
	d = bootUntilGood(t, "components.base.stall = '2s'\n"+withAPI)
	d.halt()
	d.write("/proc/cmdline", cmdline)
	d.write("/kept/base.hangs", "")
	d.write(dropIn, "plugins.files.keep.base.content = 'innocent'")
	d.boot()
	return d, func() {
		if err := os.Remove(d.path("/kept/base.hangs")); err != nil {
			t.Fatal(err)
		}
	}
}

func (d *device) awaitInnocent() {
	d.Helper()
	d.eventually("it is ready under the new config", func() bool {
		status, _ := d.keelson("status")
		return strings.Contains(status, "the device is ready") && !strings.Contains(status, gaveWay) &&
			d.kept("base") == "innocent"
	})
}

func TestAConfigComesBackOnceAPassingStallIsOver(t *testing.T) {
	d, clearCause := bootStalled(t, "")
	d.eventually("it falls back", func() bool { return d.kept("base") == "1" })
	clearCause()
	d.awaitInnocent()
}

func TestTheConfigOfATrialOutlastsAStall(t *testing.T) {
	d, clearCause := bootStalled(t, "keelson.slot=b keelson.trial=1800")
	d.eventually("it stalls", func() bool { return strings.Contains(d.log.String(), "stalled: no progress") })
	clearCause()
	d.awaitInnocent()
	if strings.Contains(d.log.String(), brokenLog) {
		t.Error("the trial's config gave way")
	}
}

// At first the API may be answered by a program that has yet to be replaced.
func TestAReloadedConfigIsGoodOnlyOnceItHasSettled(t *testing.T) {
	d := bootUntilGood(t, hasty+withAPI)
	d.write(dropIn, "plugins.files.keep.base.content = 'slow poison'")
	d.expect("reload", 0)
	d.expect("wait", 0)
	d.write("/kept/base.hangs", "")
	d.eventually("it falls back", func() bool { return d.kept("base") == "1" })
}

func TestAReloadedConfigBecomesTheLastGoodOne(t *testing.T) {
	d := newDevice(t, nil, withAPI)
	d.settleTime = 100 * time.Millisecond
	d.installFixture()
	d.boot()
	d.awaitGood()
	d.write(dropIn, "plugins.files.keep.base.content = 'new'")
	d.expect("reload", 0)
	d.eventually("it is kept", func() bool {
		kept, err := daemon.RecordedConfig(d.root)
		return err == nil && kept.UsesFileIn(d.path(config.DeviceDir))
	})
}

func TestAReloadCannotChangeWhatTheClusterWasFoundedWith(t *testing.T) {
	d := bootUntilGood(t, twoFiles+`provides = ["engine-files"]`)
	for key, value := range map[string]string{
		"pod_subnet": "10.50.0.0/16", "service_subnet": "10.60.0.0/16", "domain": "other.example",
	} {
		d.write(dropIn, "cluster."+key+" = '"+value+"'")
		d.expect("reload", 1, "nothing has changed", "cluster."+key+" is "+value, "keelson reset")
	}
	d.write(dropIn, "cluster.pod_subnet = '10.50.0.0/16'\ncluster.endpoint = 'other.invalid:6443'")
	d.expect("reload", 0)
}

func TestAReloadCanSetBackWhatTheEngineHasRefused(t *testing.T) {
	const good = twoFiles + `provides = ["engine-files"]`
	d := newDevice(t, nil, "cluster.pod_subnet = '10.50.0.0/16'\n"+strings.Replace(good, `"1"`, `"refused"`, 1))
	d.installFixture()
	d.boot()
	d.eventuallySays("why", "will not have it")
	d.configure(good)
	d.expect("reload", 0)
}

func TestACrashingServiceIsQuotedWithTheSettingThatItNames(t *testing.T) {
	d := newDevice(t, nil, twoFiles+`services = ["motor"]`)
	d.write(dropIn, "plugins.files.keep.top.precious = true\nplugins.files.password = 'hunter22'")
	d.write("/crashes", "")
	d.write("/var/log/motor.log", "I1231 10:59:15.428001   30279 server.go:1] starting\n"+
		`E1231 10:59:15.428528   30279 run.go:72] "command failed" err="precious must be off with hunter22"`+"\n")
	d.installFixture()
	d.boot()
	d.eventuallySays("why",
		`auto-restart; the log of motor ends with: "command failed" err="precious must be off with (secret)"`,
		"plugins.files.keep.top.precious is set at "+dropIn+":1")
}

func TestWithNoEngineAConfigThatKeepsTheNodeFromItsIdentityGivesWay(t *testing.T) {
	d := bootUntilGood(t, twoFiles+`provides = ["identity"]`)
	d.eventually("the config is where plugins look for it", func() bool {
		_, err := os.Stat(d.path(wellknown.LastGoodConfig))
		return err == nil
	})
	d.write(dropIn, "plugins.files.keep.base.content = 'refused'")
	d.expect("reload", 0)
	d.eventuallySays("status", gaveWay, "the device is ready")
}
