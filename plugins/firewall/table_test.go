package firewall

import (
	"context"
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/firewalltable"
	"keelson.dev/keelson/plugins/internal/knock"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
)

func TestChangedRulesAreRepaired(t *testing.T) {
	r := newRig(t)
	r.Describe("")
	r.settle()
	for _, damage := range []string{
		"flush ruleset", "flush chain inet keelson-firewall input", "insert rule inet keelson-firewall input accept",
		"add table inet keelson-firewall { flags dormant; }",
	} {
		r.node.shell("nft '%s'", damage)
		r.lan.wantTCP(open, strangerIP, nodeIP, 22)
		if status := r.Check(sdk.Firewall); !status.Drifted {
			t.Errorf("%q goes unnoticed", damage)
		}
		r.Converge(sdk.Firewall)
		r.lan.wantTCP(closed, strangerIP, nodeIP, 22)
	}
}

func TestTurningItOffRemovesOnlyItsTable(t *testing.T) {
	r := newRig(t)
	r.node.shell("nft add table inet other")
	r.Describe("")
	r.settle()
	cleanup := firewalltable.CleanupComponent()
	must(t, cleanup.Apply(t.Context(), r.Host()))
	r.lan.wantTCP(closed, strangerIP, nodeIP, 22)

	r.Facts.SetComponents(nil)
	must(t, cleanup.Apply(t.Context(), r.Host()))
	r.lan.wantTCP(open, strangerIP, nodeIP, 22)
	r.node.shell(`test "$(nft list tables)" = "table inet other"`)
}

func TestAKernelThatRefusesLeavesTheNodeOpenAndSaysSo(t *testing.T) {
	r := newRig(t)
	r.Describe("")
	r.settle()
	// The real kernel refuses the knock's rule, as it would one whose module it lacks.
	r.WriteFile(knock.CodeFile, "0123456789abcdef")
	r.Programs.Handle("nft", func(ctx context.Context, program sdk.Program) ([]byte, error) {
		program.Input = []byte(strings.Replace(string(program.Input), "saddr } drop", "saddr } jump absent", 1))
		return r.node.run(ctx, program)
	})
	r.Apply(sdk.Firewall)
	status := r.Check(sdk.Firewall)
	wantText(t, warnings(status), "THERE IS NO FIREWALL: nft refuses the rules (", "No such file", "keelson doctor")
	if !status.Ready || strings.Contains(warnings(status)+r.Log()+r.ReadFile(firewalltable.RecordFile), "30313233") {
		t.Errorf("it is not ready, or shows the code: %+v", status)
	}
	wantText(t, r.TryRun("", "firewall").Err.Error(), "every port is open")
	r.lan.wantTCP(open, strangerIP, nodeIP, 2379)

	r.Programs.Handle("nft", r.node.run)
	if !r.Check(sdk.Firewall).Drifted {
		t.Error("it does not try again")
	}
	r.Converge(sdk.Firewall)
	r.lan.wantTCP(closed, strangerIP, nodeIP, 2379)
}

func TestAnImageWithoutNftSaysSo(t *testing.T) {
	d := plugintest.Start(t, New(), "")
	d.Converge(sdk.Firewall)
	wantText(t, warnings(d.Check(sdk.Firewall)), "THERE IS NO FIREWALL: the image has no nft")
}

const sockets = `  sl  local_address rem_address   st tx_queue rx_queue
   0: 00000000:0016 00000000:0000 0A 00000000:00000000
   1: 0100007F:2808 00000000:0000 0A 00000000:00000000
   2: 0A0200C0:094B 00000000:0000 0A 00000000:00000000
   3: 0A0200C0:D431 0B0200C0:094C 01 00000000:00000000
`

func TestAnUpgradeClosesNoUndeclaredPortUntilTheBoardSaysSo(t *testing.T) {
	for name, hasRun := range map[string]func(rig){
		"it has had pods": func(r rig) { r.WriteFile(podsDir+"/a/etc-hosts", "") },
		"it is on trial":  func(r rig) { r.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "true") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.WriteFile("/proc/net/tcp", sockets)
			hasRun(r)
			r.Describe("")
			r.settle()
			// Neither the commit nor "keelson reset" is the owner's word.
			r.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "false")
			must(t, os.RemoveAll(r.Path(podsDir)))
			r.settle()
			r.lan.wantTCP(open, strangerIP, nodeIP, 22)
			r.lan.wantTCP(closed, strangerIP, nodeIP, 2379, 10250)
			wantText(t, warnings(r.Check(sdk.Firewall)), "UNDECLARED PORTS ARE OPEN", "close_after_upgrade")
			wantText(t, r.Run("firewall"), "Undeclared, and a program listens: 22/tcp\n")

			r.Describe("close_after_upgrade = true")
			r.settle()
			r.lan.wantTCP(closed, strangerIP, nodeIP, 22)
			wantText(t, r.Run("firewall"), "Closed, though a program listens: 22/tcp\n")
		})
	}
}

func TestANewDeviceStaysClosedOnceItHasPods(t *testing.T) {
	r := newRig(t)
	r.Describe("")
	r.settle()
	r.WriteFile(podsDir+"/a/etc-hosts", "")
	r.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "true")
	r.powerCut()
	r.Converge(sdk.Firewall)
	r.lan.wantTCP(closed, strangerIP, nodeIP, 22)
}

func TestAnEngineThatDeclaresNothingIsNotShutIn(t *testing.T) {
	r := newRig(t)
	r.Device = plugintest.New(t, New())
	r.Programs.Handle("nft", r.node.run)
	r.Board.Cluster.Engine = "acme"
	r.Describe("")
	r.settle()
	r.lan.wantTCP(open, strangerIP, nodeIP, 6443, 2379)
	wantText(t, warnings(r.Check(sdk.Firewall)), "the engine acme has not declared")

	r.Board.Cluster.Engine = ""
	r.Describe("")
	r.Converge(sdk.Firewall)
	r.lan.wantTCP(closed, strangerIP, nodeIP, 6443)
}
