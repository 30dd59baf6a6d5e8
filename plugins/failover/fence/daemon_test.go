package fence

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/plugins/failover/protocol"
	"keelson.dev/keelson/sdk/private/durable"
)

// box is a node's hardware, on a fake clock. Its watchdog only notes that it would have fired.
type box struct {
	t       *testing.T
	root    folder
	address netip.AddrPort
	peers   []*box

	mu                 sync.Mutex
	inbox              chan datagram
	busy               map[string]bool
	hasSoft, unplugged bool
	fires              time.Time
	resetBySoftware    bool
	stop               func()
	stopped            chan struct{}
}

func (b *box) with(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
}

func (b *box) Watchdogs() (devices []string) {
	b.with(func() {
		if devices = []string{"hard"}; b.hasSoft {
			devices = append(devices, "soft")
		}
	})
	return devices
}

func (b *box) AddSoftWatchdog() error {
	b.with(func() { b.hasSoft = true })
	return nil
}

func (b *box) Open(device string) (watchdog, error) {
	if b.busy[device] {
		return nil, errors.New("it is busy")
	}
	return b, b.Feed()
}

func (b *box) Reset() error {
	b.with(func() { b.resetBySoftware = true })
	return nil
}

func (b *box) SetTimeout() (int, error) { return 10, nil }

func (b *box) Feed() error {
	b.with(func() {
		if b.fires.IsZero() || time.Now().Before(b.fires) {
			b.fires = time.Now().Add(protocol.WatchdogTimeout)
		}
	})
	return nil
}

func (b *box) Disarm() error {
	b.with(func() { b.fires = time.Time{} })
	return nil
}

func (b *box) state() (state string) {
	b.with(func() {
		switch {
		case b.fires.IsZero():
			state = "stopped"
		case time.Now().Before(b.fires):
			state = "counting"
		case b.resetBySoftware:
			state = "fired"
		}
	})
	return state
}

// socket is one run's.
type socket struct {
	*box
	closed <-chan struct{}
}

func (s socket) ReadFromUDPAddrPort(buffer []byte) (int, netip.AddrPort, error) {
	select {
	case d := <-s.inbox:
		return copy(buffer, d.content), d.from, nil
	case <-s.closed:
		return 0, netip.AddrPort{}, net.ErrClosed
	}
}

func (s socket) WriteToUDPAddrPort(content []byte, to netip.AddrPort) (int, error) {
	peer, lost := s.peers[to.Port()], false
	s.with(func() { lost = s.unplugged })
	if peer.with(func() { lost = lost || peer.unplugged }); !lost {
		select {
		case peer.inbox <- datagram{content, s.address}:
		default:
		}
	}
	return len(content), nil
}

func (socket) SetWriteDeadline(time.Time) error { return nil }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (b *box) start() {
	stop, cancel := context.WithCancel(b.t.Context())
	stopped := make(chan struct{})
	b.stop, b.stopped = cancel, stopped
	go func() {
		defer close(stopped)
		d := &daemon{root: b.root, network: socket{b, stopped}, hardware: b, log: hclog.NewNullLogger()}
		if err := d.run(stop); err != nil {
			b.t.Error(err)
		}
	}()
}

func (b *box) report() Report {
	synctest.Wait()
	report, err := load[Report](b.root.path(ReportFile))
	must(b.t, err)
	return report
}

func seedOf(i int) []byte { return bytes.Repeat([]byte{byte(i)}, ed25519.SeedSize) }

// publish gives each daemon the roster, as the plugins would.
func publish(boxes []*box) {
	roster := protocol.Roster{PromiseIn: "boot"}
	for i, b := range boxes {
		key, _ := KeyOf("n", seedOf(i))
		roster.Members = append(roster.Members,
			protocol.Member{Key: key, Address: b.address, Voter: true, Promise: b.report().Memory.Promise})
	}
	for _, b := range boxes {
		must(b.t, save(b.root.path(SettingsFile), Settings{Node: "n", Roster: roster}))
	}
}

// onSite runs three daemons until they have promised. The first has the given watchdogs busy.
func onSite(t *testing.T, busy map[string]bool, test func(t *testing.T, a, b, c *box)) {
	synctest.Test(t, func(t *testing.T) {
		boxes := make([]*box, 3)
		for i := range boxes {
			root := folder(t.TempDir())
			address := netip.AddrPortFrom(netip.IPv6Loopback(), uint16(i))
			boxes[i] = &box{t: t, root: root, address: address, peers: boxes, inbox: make(chan datagram, 16)}
			must(t, durable.WriteFile(root.path(KeyFile), seedOf(i), 0o600))
			must(t, durable.WriteFile(root.path(bootIDFile), []byte("boot\n"), 0o600))
		}
		boxes[0].busy = busy
		publish(boxes)
		for _, b := range boxes {
			b.start()
		}
		t.Cleanup(func() { // the context has ended, so all leave at once
			for _, b := range boxes {
				if <-b.stopped; b.state() != "stopped" {
					t.Errorf("a watchdog is %s after the site has stopped", b.state())
				}
			}
			time.Sleep(time.Second)
		})
		time.Sleep(15 * time.Second)
		publish(boxes)
		test(t, boxes[0], boxes[1], boxes[2])
	})
}

func TestANodeThatIsCutOffIsResetBeforeTheVerdict(t *testing.T) {
	onSite(t, nil, func(t *testing.T, a, b, _ *box) {
		a.with(func() { a.unplugged = true })
		if time.Sleep(22 * time.Second); a.state() != "fired" || b.report().Verdicts != nil {
			t.Errorf("the watchdog is %q, and the verdicts are %v", a.state(), b.report().Verdicts)
		}
		if time.Sleep(15 * time.Second); len(b.report().Verdicts) != 1 || b.state() != "counting" {
			t.Errorf("the survivor's watchdog is %q, and the verdicts are %v", b.state(), b.report().Verdicts)
		}
		a.with(func() { a.unplugged = false })
		time.Sleep(5 * time.Second)
	})
}

func TestAStoppedDaemonIsNotTakenForDeadByVotersThatHaveRestarted(t *testing.T) {
	onSite(t, nil, func(t *testing.T, a, b, c *box) {
		for _, box := range []*box{a, b, c} {
			box.stop()
			if <-box.stopped; box != a {
				box.start()
			}
		}
		if time.Sleep(3 * time.Minute); a.state() != "stopped" || b.report().Verdicts != nil {
			t.Errorf("the watchdog is %q, and the verdicts are %v", a.state(), b.report().Verdicts)
		}
	})
}

func TestAnErasedVoterFreesTheOthersAndLeavesNoFile(t *testing.T) {
	onSite(t, nil, func(t *testing.T, a, b, _ *box) {
		state := filepath.Dir(a.root.path(KeyFile))
		must(t, os.RemoveAll(state))
		a.stop()
		time.Sleep(10 * time.Second)
		if _, err := os.Stat(state); err == nil || b.state() != "stopped" {
			t.Errorf("looking for its folder gives %v, and a peer's watchdog is %q", err, b.state())
		}
	})
}

func TestAnIdleDaemonWritesNothing(t *testing.T) {
	onSite(t, nil, func(t *testing.T, a, _, _ *box) {
		before, err := os.Stat(a.root.path(ReportFile))
		must(t, err)
		time.Sleep(time.Minute)
		after, err := os.Stat(a.root.path(ReportFile))
		must(t, err)
		if _, err := os.Stat(a.root.path(waiversFile)); err == nil || !after.ModTime().Equal(before.ModTime()) {
			t.Error("it has written a file")
		}
	})
}

func TestTheSoftWatchdogStandsInForOneThatIsBusy(t *testing.T) {
	onSite(t, map[string]bool{"hard": true}, func(t *testing.T, a, b, _ *box) {
		if report := a.report(); report.Watchdog != "soft" || report.Problem != "" || len(b.Watchdogs()) > 1 {
			t.Errorf("the report is %+v, and a node that needs none has %q", report, b.Watchdogs())
		}
	})
	onSite(t, map[string]bool{"hard": true, "soft": true}, func(t *testing.T, a, _, _ *box) {
		if report := a.report(); report.Memory.Promise != nil || !strings.HasPrefix(report.Problem, "hard: it is busy") {
			t.Errorf("the report is %+v", report)
		}
	})
}

func TestOnlyAKnownNodesOwnMessagesAreRead(t *testing.T) {
	member, _ := KeyOf("n", seedOf(1))
	stranger, _ := KeyOf("n", seedOf(2))
	known := func(key protocol.Key) bool { return key == member || key == "short" }
	from := func(key protocol.Key, signer int) []byte {
		return seal(ed25519.NewKeyFromSeed(seedOf(signer)), protocol.Message{From: key, Ask: &protocol.Ask{}})
	}
	if _, ok := unseal(from(member, 1), known); !ok {
		t.Error("a member is not heard")
	}
	for what, datagram := range map[string][]byte{
		"a stranger's": from(stranger, 2), "one under another's name": from(member, 2), "a bad key's": from("short", 1),
		"a changed one": append(from(member, 1), ' '), "a short one": from(member, 1)[:70], "an empty one": nil,
	} {
		if _, ok := unseal(datagram, known); ok {
			t.Errorf("%s is read", what)
		}
	}
}
