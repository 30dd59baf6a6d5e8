package network

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/vishvananda/netlink"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const (
	rightTable = "undo_after = '5s'\nethernet.eth0 = {addresses = ['192.168.1.10/24'], gateways = ['192.168.1.1']}"
	wrongTable = "undo_after = '5s'\nethernet.eth0 = {addresses = ['192.168.2.10/24'], gateways = ['192.168.2.1']}"
	otherTable = "undo_after = '5s'\nethernet.eth0 = {addresses = ['192.168.1.11/24'], gateways = ['192.168.1.1']}"
)

func (d device) uses(subnet string) bool {
	return strings.Contains(d.profiles()["keelson-ethernet-eth0"], "address1="+subnet)
}

// plugInto has a gateway answer while the device has an address in the subnet. It returns the number of looks from
// another subnet.
func (d device) plugInto(subnet, mac string) (astray *int) {
	astray = new(int)
	d.kernel.answers = func() reach {
		if d.uses(subnet) {
			return reach{gatewayAt(subnet+"1", mac)}
		}
		*astray++
		return nil
	}
	return astray
}

// onDevice runs a test on a fake clock, since each undo takes seconds.
func onDevice(t *testing.T, test func(*testing.T, device)) {
	synctest.Test(t, func(t *testing.T) { test(t, newDevice(t)) })
}

func (d device) wantUndone(table, cause string) {
	d.t.Helper()
	d.Describe(table)
	if err := d.TryApply(componentName); !errors.Is(err, sdk.ErrPermanent) || !strings.Contains(err.Error(), cause) {
		d.t.Fatalf("the Apply gave %v, want a permanent error with %q", err, cause)
	}
	if d.Check(componentName).Ready {
		d.t.Fatal("it is ready under a table that was undone")
	}
}

func TestAChangeThatCutsTheDeviceOffStaysUndoneUntilItIsMoved(t *testing.T) {
	onDevice(t, func(t *testing.T, d device) {
		astray := d.plugInto("192.168.1.", "here")
		d.run(rightTable)
		d.wantUndone(wrongTable, "no answer from a gateway, as 192.168.1.1 did")

		*astray = 0
		d.wantUndone(wrongTable, "cut the device off")
		d.run(rightTable) // as the host does
		d.reboot("second")
		d.wantUndone(wrongTable, "cut the device off")
		if *astray > 0 || !d.uses("192.168.1.") {
			t.Fatalf("the change was tried again, or is in effect: %v", d.profiles())
		}

		d.reboot("third")
		d.plugInto("192.168.2.", "there")
		d.run(wrongTable)
	})
}

func TestAnUndoneChangeDoesNotPassWhileTheLANIsOff(t *testing.T) {
	onDevice(t, func(t *testing.T, d device) {
		d.plugInto("192.168.1.", "here")
		d.run(rightTable)
		d.wantUndone(wrongTable, "cut the device off")
		d.reboot("second")
		d.kernel.answers = func() reach { return nil }
		d.wantUndone(wrongTable, "cut the device off")
		if !d.uses("192.168.1.") {
			t.Fatalf("the profiles are %v", d.profiles())
		}
	})
}

func TestAChangeThatWasUndoneDuringAnOutageIsTriedAgain(t *testing.T) {
	onDevice(t, func(t *testing.T, d device) {
		d.run(rightTable)
		d.kernel.answers = func() reach {
			d.kernel.answers = func() reach { return nil }
			return reach{gatewayAt("192.168.1.1", "here")}
		}
		d.wantUndone(otherTable, "the LAN may be down")
		d.wantUndone(otherTable, "the LAN may be down")
		d.plugInto("192.168.1.", "here")
		d.run(otherTable)
		if !d.uses("192.168.1.11") {
			t.Fatalf("the profiles are %v", d.profiles())
		}
	})
}

func TestAnInterruptedListOfLinksDoesNotUndoAChange(t *testing.T) {
	d := newDevice(t)
	d.run(rightTable)
	d.kernel.answers = func() reach {
		d.plugInto("192.168.1.", "here")
		d.kernel.failure = fmt.Errorf("list the addresses: %w", netlink.ErrDumpInterrupted)
		return d.kernel.answers()
	}
	d.Describe(otherTable)
	d.must(d.TryApply(componentName))
}

func TestTheTableFromBeforeATrialIsUntestedOnlyAfterAFallback(t *testing.T) {
	for name, committed := range map[string]bool{"fallback": false, "commit": true} {
		t.Run(name, func(t *testing.T) {
			onDevice(t, func(t *testing.T, d device) {
				d.plugInto("192.168.1.", "here")
				d.run(wrongTable)
				d.reboot("trial")
				d.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "true")
				d.run(rightTable)
				d.run(otherTable)
				d.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "false")
				d.reboot("next")
				if committed {
					d.run(otherTable)
					d.wantUndone(wrongTable, "cut the device off")
					return
				}
				d.Describe(wrongTable)
				d.must(d.TryApply(componentName))
				if !d.uses("192.168.2.") {
					t.Fatalf("the profiles are %v", d.profiles())
				}
			})
		})
	}
}

func TestADeviceThatReachesNobodyTakesAnyChange(t *testing.T) {
	onDevice(t, func(t *testing.T, d device) {
		d.run(wrongTable)
		d.run(rightTable)
		if !d.uses("192.168.1.") {
			t.Fatalf("the profiles are %v", d.profiles())
		}
	})
}

func TestAChangeCanBeKeptUntested(t *testing.T) {
	d := newDevice(t)
	d.plugInto("192.168.1.", "here")
	d.run(rightTable)
	d.run(strings.Replace(wrongTable, "5s", "0s", 1))
	if !d.uses("192.168.2.") {
		t.Fatalf("the profiles are %v", d.profiles())
	}
}

func TestAChangeThatIsInterruptedEachTimeIsGivenUp(t *testing.T) {
	d := newDevice(t)
	d.plugInto("192.168.1.", "here")
	d.run(rightTable)
	d.Describe(wrongTable)
	for range maxTries {
		ctx, cancel := context.WithCancel(t.Context())
		d.Programs.Handle("nmcli", func(context.Context, sdk.Program) ([]byte, error) {
			if d.uses("192.168.2.") {
				cancel()
			}
			return nil, nil
		})
		if err := d.Component(componentName).Apply(ctx, d.Host()); err == nil || errors.Is(err, sdk.ErrPermanent) {
			t.Fatalf("the interrupted Apply gave %v", err)
		}
		cancel()
	}
	d.wantUndone(wrongTable, "interrupted 3 times")
	if !d.uses("192.168.1.") {
		t.Fatalf("the profiles are %v", d.profiles())
	}
}

func TestAWrongFirstTableHandsTheCardsBackToDHCPCD(t *testing.T) {
	onDevice(t, func(t *testing.T, d device) {
		d.WriteFile(wellknown.LastGoodConfig, "{}")
		d.kernel.answers = func() reach {
			if len(d.profiles()) > 0 {
				return nil
			}
			return reach{gatewayAt("192.168.1.1", "here")}
		}
		d.wantUndone(wrongTable, "cut the device off")
		if d.Services.Running(service) || !d.Services.Running(dhcpcd) || len(d.profiles()) > 0 {
			t.Fatalf("NetworkManager still has the cards: %v", d.profiles())
		}
	})
}

func TestWhatCountsAsCutOff(t *testing.T) {
	gateway, otherGateway := gatewayAt("192.168.1.1", "a"), gatewayAt("10.0.0.1", "b")
	peer := machine{Address: netip.MustParseAddr("192.168.1.20"), MAC: "c"}
	deaf, modem := gateway, machine{Gateway: true, Backup: true}
	deaf.Pings = false
	router := gatewayAt("fe80::1", "a")
	for name, c := range map[string]struct {
		before, now reach
		cutOff      bool
	}{
		"nobody before":                   {},
		"another gateway":                 {before: reach{gateway, peer}, now: reach{otherGateway}},
		"a gateway that never pinged":     {before: reach{deaf}, now: reach{deaf}},
		"a gateway in place of a peer":    {before: reach{peer}, now: reach{gateway}},
		"a gateway in place of the modem": {before: reach{modem}, now: reach{gateway}},
		"a LAN with no gateway is lost":   {before: reach{peer}, cutOff: true},
		"only the gateway is lost":        {before: reach{gateway, peer}, now: reach{peer}, cutOff: true},
		"the gateway has no route back":   {before: reach{gateway}, now: reach{deaf}, cutOff: true},
		"only the modem is left":          {before: reach{gateway, modem}, now: reach{modem}, cutOff: true},
		"the modem was the only way out":  {before: reach{modem, peer}, now: reach{peer}, cutOff: true},
		"one of two families is lost":     {before: reach{gateway, router}, now: reach{gateway}, cutOff: true},
	} {
		if loss := c.now.loss(c.before); (loss != "") != c.cutOff {
			t.Errorf("%s: the loss is %q", name, loss)
		}
	}
}
