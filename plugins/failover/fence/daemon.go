// Package fence is the daemon that holds a node's watchdog and speaks to its peers. It is a service of its own, and
// needs neither Keelson, the kubelet nor the API. Its loop never waits for the disk or the log.
package fence

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/plugins/failover/protocol"
)

// network is the daemon's socket.
type network interface {
	ReadFromUDPAddrPort(buffer []byte) (int, netip.AddrPort, error)
	WriteToUDPAddrPort(datagram []byte, to netip.AddrPort) (int, error)
	SetWriteDeadline(time.Time) error
}

// sendLimit keeps a full queue, as on a link that has just died, from holding up the loop.
const sendLimit = 50 * time.Millisecond

type daemon struct {
	root     folder
	network  network
	hardware hardware
	log      hclog.Logger

	key      ed25519.PrivateKey
	machine  *protocol.Machine
	began    time.Time
	ticked   time.Duration
	settings Settings

	report, published   Report
	watchdog            watchdog
	starving, triedSoft bool
	saving              bool
}

func (d *daemon) now() time.Duration { return time.Since(d.began) }

// load picks up where the last run of this boot stopped.
func (d *daemon) load() error {
	seed, keyErr := os.ReadFile(d.root.path(KeyFile))
	boot, bootErr := os.ReadFile(d.root.path(bootIDFile))
	waivers, waiversErr := load[protocol.Waivers](d.root.path(waiversFile))
	report, reportErr := load[Report](d.root.path(ReportFile))
	settings, settingsErr := load[Settings](d.root.path(SettingsFile))
	if err := errors.Join(keyErr, bootErr, waiversErr, reportErr, settingsErr); err != nil {
		return err
	}
	self, ok := KeyOf(settings.Node, seed)
	if !ok {
		return fmt.Errorf("%s is damaged; the plugin failover makes a new one", KeyFile)
	}
	d.key, d.report, d.published, d.settings = ed25519.NewKeyFromSeed(seed), report, report, settings
	d.began = time.Now()
	d.machine = protocol.New(protocol.Start{
		Self: self, Boot: strings.TrimSpace(string(boot)), Run: rand.Text(), Memory: report.Memory, Waivers: waivers,
	})
	d.machine.SetRoster(0, settings.Roster)
	return nil
}

// run returns once stop has ended and the node is free of its promise. If it is cut off, that is never.
func (d *daemon) run(stop context.Context) error {
	if err := d.load(); err != nil {
		return err
	}
	running, end := context.WithCancel(context.WithoutCancel(stop))
	defer end()
	datagrams, settings, saved := make(chan datagram), make(chan Settings), make(chan protocol.Waivers, 1)
	go d.listen(running, datagrams)
	go d.followSettings(running, settings)
	ticker := time.NewTicker(protocol.Period)
	defer ticker.Stop()
	d.tick()
	for stopping := stop.Done(); !d.machine.Left(d.now()) || d.report.Watchdog != ""; {
		select {
		case <-stopping:
			stopping = nil
			d.machine.Leave(d.now())
			d.tick()
		case <-ticker.C:
			d.tick()
		case d.settings = <-settings:
			d.machine.SetRoster(d.now(), d.settings.Roster)
		case received := <-datagrams:
			d.receive(received)
			d.saveWaivers(saved)
		case waivers := <-saved:
			if d.saving = false; waivers != nil {
				d.machine.Saved(waivers)
			}
		}
	}
	d.report.Verdicts = nil
	return d.publish()
}

func (d *daemon) tick() {
	d.ticked = d.now()
	action, asks := d.machine.Tick(d.ticked)
	if err := errors.Join(d.publish(), d.act(action), d.reportVerdicts()); err != nil {
		d.log.Error("could not keep the watchdog or the report up to date", "error", err)
	}
	for _, ask := range asks {
		to, _ := d.machine.Peer(ask.To)
		d.send(ask, to.Address)
	}
}

func (d *daemon) reportVerdicts() error {
	d.report.Verdicts = d.machine.Verdicts(d.now())
	return d.publish()
}

// publish writes to memory, not to the disk.
func (d *daemon) publish() error {
	if d.report.Memory = d.machine.Memory(); reflect.DeepEqual(d.report, d.published) {
		return nil
	}
	if err := save(d.root.path(ReportFile), d.report); err != nil {
		return err
	}
	d.published = d.report
	return nil
}

// send has no error: a peer that cannot be reached is what the protocol is for.
func (d *daemon) send(message protocol.Message, to netip.AddrPort) {
	_ = d.network.SetWriteDeadline(time.Now().Add(sendLimit))
	_, _ = d.network.WriteToUDPAddrPort(seal(d.key, message), to)
}

type datagram struct {
	content []byte
	from    netip.AddrPort
}

func (d *daemon) receive(received datagram) {
	message, ok := unseal(received.content, func(key protocol.Key) bool {
		_, known := d.machine.Peer(key)
		return known
	})
	if !ok {
		return
	}
	if answer := d.machine.Receive(d.now(), message); answer != nil {
		d.send(*answer, received.from)
	}
}

// listen ends when the socket is closed.
func (d *daemon) listen(ctx context.Context, datagrams chan<- datagram) {
	for buffer := make([]byte, 1<<16); ; {
		size, from, err := d.network.ReadFromUDPAddrPort(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			continue
		}
		select {
		case datagrams <- datagram{append([]byte(nil), buffer[:size]...), from}:
		case <-ctx.Done():
			return
		}
	}
}
