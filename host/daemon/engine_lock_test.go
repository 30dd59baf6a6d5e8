package daemon_test

import (
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/host/operator/cli"
	"keelson.dev/keelson/sdk"
)

// withMotor gives a member an engine to stop.
const withMotor = "[plugins.motor]\n"

func (s *site) addWithMotor(name string) member {
	s.Helper()
	m := s.add(name, sdk.ControlPlane, "")
	m.expect("wait", 0)
	m.installMotor()
	m.set(withMotor)
	m.boot()
	m.expect("wait", 0)
	m.write("/diary", "")
	return m
}

func TestStopAndRestartAskTheGuardsAndTakeTheLock(t *testing.T) {
	s := newSite(t)
	a, b := s.addWithMotor("a"), s.addWithMotor("b")
	a.write("/wet", "")
	for _, verb := range []string{"stop", "restart"} {
		a.expect(verb, cli.ExitFailure, "paint refuses the stop: the paint is wet", verb+" is called off; --force")
		a.wantDiary("")
		s.wantInService("a")
	}

	a.expect("stop --allow-stop", 0, "stopped until")
	a.expect("stop", 0, "stopped until") // it is down already, so nobody is asked
	for _, command := range []string{"stop", "restart", "reboot --reason x"} {
		b.expect(command, cli.ExitFailure, "node a is down on purpose (stop: keelson stop)")
	}
	b.wantDiary("")
	a.boot()
	a.eventuallySays("status", `stopped until "keelson start"`, "no other node may go down")
	b.expect("stop", cli.ExitFailure, "node a is down on purpose")
	a.expect("start", 0, "ready")
	s.wantInService("a")

	// One restart right after another, as a script would have it.
	a.expect("restart --force", 0, "overruled: paint refuses")
	b.expect("restart", 0)
	s.wantInService("b")
	s.setReady("a", "Unknown")
	b.expect("restart", cli.ExitFailure, "node a is not Ready")
}

func TestTheLockOfARestartOutlastsAKillUntilTheDeviceIsReady(t *testing.T) {
	s := newSite(t)
	a, b := s.addWithMotor("a"), s.addWithMotor("b")
	a.hook("slow", "sleep 600")
	go a.keelson("restart", "--hook-timeout=1h")
	a.eventually("the hook runs", func() bool { return strings.Contains(a.diary(), "slow") })
	a.set("hold = true\n" + withMotor)
	a.restartHost()
	a.expect("wait lamp", 0)
	b.expect("restart", cli.ExitFailure, "node a is down on purpose (stop: keelson restart)")
	a.reload(withMotor)
	a.eventually("the lock is released", func() bool { return !s.locked() })
}

func TestWithoutTheAPIOnlyALoneNodeStopsUnforced(t *testing.T) {
	s := newSite(t)
	a := s.addWithMotor("a")
	a.expect("stop", 0)
	s.wantInService("a")
	a.expect("start", 0)

	s.server.KillAPI()
	a.write("/wet", "")
	a.expect("stop", cli.ExitFailure, "the paint is wet")
	a.must(os.Remove(a.path("/wet")))
	a.expect("stop", 0, "stopped until")
	a.keelson("start", "--timeout=1ms") // it may not get ready without the API

	a.configure("cluster.endpoint = '127.0.0.1:6443'\n[plugins.site]\nname = 'a'\n" + withMotor)
	a.expect("reload", 0)
	a.expect("stop", cli.ExitFailure, "cannot read the cluster's state", "--force overrules")
	a.expect("stop --force", 0, "stopped until")
}
