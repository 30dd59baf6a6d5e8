package daemon_test

import (
	"testing"

	"keelson.dev/keelson/host/hosttest/misbehave"
	"keelson.dev/keelson/host/operator/cli"
	"keelson.dev/keelson/sdk/upgrade"
)

func TestHelpOnAPluginsCommandNeedsNoHost(t *testing.T) {
	d := newDevice(t, installed{"a": misbehave.Well}, "")
	d.expect("help a-cat", 0, "Copies its input", "keelson a-cat")
	d.expect("a-cat --help", 0, "Copies its input")
	d.expect("a-cat", cli.ExitNotRunning, "keelson is not running")
}

func TestBootsShowTheBoardsVersion(t *testing.T) {
	d := newDevice(t, installed{"a": misbehave.Well}, "[plugins.a]")
	d.write(upgrade.ReleaseFile, `{"board": "gateway", "version": "2.1-field"}`)
	d.boot()
	d.expect("wait", 0)
	d.expect("boots", 0, "2.1-field")
}
