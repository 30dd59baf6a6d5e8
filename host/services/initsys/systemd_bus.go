package initsys

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"
	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/scheduler/reads"
)

const (
	// privateBus needs no D-Bus daemon, and gets signals without subscribing.
	privateBus = "unix:path=/run/systemd/private"
	// dialLimit is generous because systemd accepts nothing while it reloads.
	dialLimit  = 10 * time.Second
	redialWait = 250 * time.Millisecond
	inactive   = "inactive"
)

type systemd struct {
	log     hclog.Logger
	life    context.Context
	end     context.CancelFunc
	changes reads.Topics[string]
	// knownInactive has the units that were last signalled as inactive.
	knownInactive sync.Map

	mu        sync.Mutex
	bus       *bus
	redialing *time.Timer
}

// bus is one connection to systemd.
type bus struct {
	*dbus.Conn
	lost context.Context
}

func newSystemd(log hclog.Logger) *systemd {
	life, end := context.WithCancel(context.Background())
	return &systemd{log: log, life: life, end: end}
}

func (s *systemd) close() { s.end() }

func (s *systemd) connect(ctx context.Context) (*bus, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bus != nil && s.bus.lost.Err() == nil {
		return s.bus, nil
	}
	bus, err := dial(ctx, s.life)
	if err != nil {
		// No signal can wake the readers that this fails, so time does.
		if s.redialing != nil {
			s.redialing.Stop()
		}
		s.redialing = time.AfterFunc(redialWait, s.wakeAll)
		return nil, fmt.Errorf("connect to systemd: %w", err)
	}
	updates, overflows := make(chan *dbus.PropertiesUpdate, 256), make(chan error, 256)
	bus.SetPropertiesSubscriber(updates, overflows)
	go s.follow(bus, updates, overflows)
	s.bus = bus
	return bus, nil
}

// dial watches the library's two sockets, which it gives no other way to do.
func dial(ctx, life context.Context) (*bus, error) {
	lost, lose := context.WithCancel(life)
	ctx, cancel := context.WithTimeout(ctx, dialLimit)
	defer cancel()
	defer context.AfterFunc(ctx, lose)()
	conn, err := dbus.NewConnection(func() (*godbus.Conn, error) {
		socket, err := godbus.Dial(privateBus, godbus.WithContext(lost))
		if err != nil {
			return nil, err
		}
		context.AfterFunc(socket.Context(), lose)
		return socket, socket.Auth([]godbus.Auth{godbus.AuthExternal("0")})
	})
	if err != nil {
		lose()
		return nil, err
	}
	return &bus{Conn: conn, lost: lost}, nil
}

// follow treats each signal as a hint: readers look at the state again.
func (s *systemd) follow(bus *bus, updates <-chan *dbus.PropertiesUpdate, overflows <-chan error) {
	for {
		select {
		case update := <-updates:
			if s.isChange(update) {
				s.changes.Changed(update.UnitName)
			}
		case <-overflows:
			s.wakeAll()
		case <-bus.lost.Done():
			s.log.Debug("the connection to systemd ended")
			s.wakeAll()
			return
		}
	}
}

// isChange breaks a loop: reading an inactive unit loads it, which may signal.
func (s *systemd) isChange(update *dbus.PropertiesUpdate) bool {
	if !strings.HasSuffix(update.UnitName, ".service") {
		return false
	}
	if state, _ := update.Changed["ActiveState"].Value().(string); state != inactive {
		s.knownInactive.Delete(update.UnitName)
		return true
	}
	_, known := s.knownInactive.LoadOrStore(update.UnitName, struct{}{})
	return !known
}

func (s *systemd) wakeAll() {
	if s.life.Err() == nil {
		s.knownInactive.Clear()
		s.changes.ChangedWhere(func(string) bool { return true })
	}
}
