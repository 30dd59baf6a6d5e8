package daemon_test

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/misbehave"
	"keelson.dev/keelson/host/operator/cli"
)

// culprit is a plugin that goes wrong, its table, and what status then says.
type culprit struct {
	behaviour   misbehave.Behaviour
	table, says string
}

func culprits() map[string]culprit {
	return map[string]culprit{
		"no-program":   {misbehave.NotAProgram, "", "plugin no-program"},
		"no-plugin":    {misbehave.NotAPlugin, "", "plugin no-plugin"},
		"foreign":      {misbehave.OtherArchitecture, "", "plugin foreign"},
		"mute":         {misbehave.NoHandshake, "", "plugin mute"},
		"future":       {misbehave.OtherProtocol, "", "protocol"},
		"exits":        {misbehave.ExitsAtStart, "", "plugin exits"},
		"no-info":      {misbehave.HangsInInfo, "", "plugin no-info"},
		"no-describe":  {misbehave.HangsInDescribe, "", "plugin no-describe"},
		"no-apply":     {misbehave.HangsInApply, "[components.no-apply]\nstall = '1s'", "stalled"},
		"no-check":     {misbehave.HangsInCheck, "", "no answer"},
		"panics":       {misbehave.Panics, "", "out of widgets"},
		"crashes":      {misbehave.Crashes, "", "out of widgets"},
		"exit-loop":    {misbehave.ExitsInApply, "", "plugin exit-loop"},
		"leaks":        {misbehave.Leaks, "memory_limit = '128MiB'", "memory"},
		"huge":         {misbehave.HugeReply, "", "exceeds the protocol's limit"},
		"name-thief":   {misbehave.Well, "component = 'core'", "the name core is taken by plugin core"},
		"cycle-closer": {misbehave.Well, "needs = ['user']\nbefore = ['core']", "it closes a cycle"},
	}
}

// nuisances answer, but are bad company.
func nuisances() installed {
	return installed{"deaf": misbehave.IgnoresTerm, "parent": misbehave.LeavesChildren, "loud": misbehave.Floods}
}

const bystanders = "[plugins.core]\n[plugins.user]\nneeds = ['core']\n"

func TestBestEffortCulpritsHarmNobodyAndAreNamed(t *testing.T) {
	all, tables := installed{"core": misbehave.Well, "user": misbehave.Well}, bystanders
	for name, c := range culprits() {
		all[name] = c.behaviour
		tables += fmt.Sprintf("[plugins.%s]\nrequired = false\n%s\n", name, c.table)
	}
	for name, behaviour := range nuisances() {
		all[name] = behaviour
		tables += fmt.Sprintf("[plugins.%s]\nrequired = false\n", name)
	}
	d := newDevice(t, all, tables)
	d.boot()
	d.expect("wait", 0, "ready, without the best-effort")
	for name, c := range culprits() {
		d.eventuallySays("why "+name, name, c.says)
	}
	d.expect("wait deaf", 0)
	d.expect("wait parent", 0)
	// A flood is read slowly, which may block the flooder's own Apply.
	d.eventuallySays("status", "plugin loud prints too much")
	status := d.status()
	if !status.Ready || d.applies("core") != 1 || d.applies("user") != 1 || d.plugin("core").Restarts != 0 {
		t.Errorf("bystanders were harmed: %+v", status)
	}
	if size := len(d.log.String()); size > 4<<20 {
		t.Errorf("the log was flooded with %d bytes", size)
	}
	d.halt()
	for _, plugin := range status.Plugins {
		if plugin.PID != 0 && misbehave.Alive(plugin.PID) {
			t.Errorf("plugin %s outlived the host", plugin.Name)
		}
	}
}

func TestRequiredCulpritKeepsTheDeviceFromBeingReady(t *testing.T) {
	for _, name := range []string{"no-plugin", "exit-loop", "panics", "name-thief", "cycle-closer"} {
		t.Run(name, func(t *testing.T) {
			c := culprits()[name]
			d := newDevice(t, installed{"core": misbehave.Well, "user": misbehave.Well, name: c.behaviour},
				fmt.Sprintf("%s[plugins.%s]\n%s", bystanders, name, c.table))
			d.boot()
			d.expect("wait user", 0)
			d.eventuallySays("why", name, c.says)
			if output := d.expect("status", cli.ExitNotReady); !strings.Contains(output, "is not ready") {
				t.Error(output)
			}
		})
	}
}
