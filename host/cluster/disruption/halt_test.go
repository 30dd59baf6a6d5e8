package disruption_test

import (
	"context"
	"errors"
	"testing"

	"keelson.dev/keelson/host/cluster/disruption"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
)

// pair is one of two nodes. It passes for ready unless told otherwise, as a device does just after a stop begins.
type pair struct {
	*testing.T
	device           *memhost.Device
	options          disruption.Options
	stopped, unready bool
}

func newPair(t *testing.T) *pair {
	p := &pair{T: t, device: memhost.New(t.TempDir())}
	node := sdk.Object{"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{"name": "node-1"}}
	node.Set([]sdk.Object{{"type": "Ready", "status": "True"}}, "status", "conditions")
	p.device.Kube.Put(node, podOn("node-1", "web"), disruption.EmptyLock())
	p.device.Facts.SetMembers(sdk.Member{Name: "node-1", Ready: true}, sdk.Member{Name: "peer", Ready: true})
	p.options = allowAll(t, p.device)
	p.options.Stopped = func(context.Context) bool { return p.stopped }
	p.options.Ready = func() bool { return !p.unready }
	return p
}

// host remembers nothing but what is on disk.
func (p *pair) host() *disruption.Manager { return &disruption.Manager{Options: p.options} }

func (p *pair) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *pair) stop() {
	p.Helper()
	p.must(p.host().Halt(p.Context(), sdk.Outage{}, func() error {
		p.stopped = true
		return nil
	}))
}

func (p *pair) wantLocked(want bool, when string) {
	p.Helper()
	_, err := p.host().Recover(p.Context())
	p.must(err)
	if locked := len(p.device.Kube.Object(disruption.EmptyLock().Ref()).Object("data")) > 0; locked != want {
		p.Errorf("%s: locked is %t", when, locked)
	}
}

func TestTheLockOfAStopLastsUntilTheStartedDeviceIsReady(t *testing.T) {
	for _, boot := range []string{"", "after a power cut"} {
		p := newPair(t)
		p.stop()
		if p.device.Kube.Object(sdk.NodeRef("node-1")).Bool("spec", "unschedulable") ||
			p.device.Kube.Object(podOn("node-1", "web").Ref()) == nil {
			t.Error("a stop drained the node")
		}
		p.options.BootID = boot
		p.wantLocked(true, "while stopped")
		p.stopped, p.unready = false, true
		p.wantLocked(true, "while starting")
		p.unready = false
		p.wantLocked(false, "once ready")
	}
}

func TestAStopThatWasCutShortLeavesNoLock(t *testing.T) {
	p := newPair(t)
	p.unready = true
	p.options.Guards = func(context.Context, sdk.Disruption) error {
		p.device.Fail("Kube", errors.New("gone")) // so nothing is undone, as after a kill
		return errors.New("not now")
	}
	if p.host().Halt(t.Context(), sdk.Outage{}, func() error { return nil }) == nil {
		t.Fatal("the stop went ahead")
	}
	p.device.Fail("Kube", nil)
	p.wantLocked(false, "under the next host")
}

func TestADrainOutlastsAStop(t *testing.T) {
	p := newPair(t)
	p.must(p.host().Drain(t.Context(), sdk.Outage{Action: sdk.Drain}))
	p.stop()
	p.stopped = false
	p.wantLocked(true, "after the start")
}

func TestAStopOutlastsAnAbandonedUpgrade(t *testing.T) {
	p := newPair(t)
	p.stop()
	p.must(p.host().Drain(t.Context(), sdk.Outage{Action: sdk.Upgrade}))
	p.must(p.host().Abandon(t.Context()))
	p.stopped, p.unready = false, true
	p.wantLocked(true, "while starting")
	p.unready = false
	p.wantLocked(false, "once ready")
}
