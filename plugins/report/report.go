// Package report is the plugin that tells a fleet's monitoring how the device stands.
//
// The Check only looks: observe makes a report of what the host says. A goroutine sends it:
//   - sender is that goroutine, and pace says when it may send.
//   - courier makes one attempt, with the server's time from serverclock and the sentences from wording.
//   - backlog has what could not be sent, and hostlog ships the host's log.
//
// The plugin is not stateless. It would then have to send from an Apply, and so lose its readiness and write to the
// log at each heartbeat.
package report

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/download"
)

const name = "report"

var errNoURL = errors.New("this device sends no reports: set plugins.report.url")

// New returns the plugin.
func New() sdk.Plugin {
	shared := &process{}
	return sdk.Definition[config]{
		Name:     name,
		Summary:  "Pushes the device's state to a Prometheus-compatible server, and optionally the host's log",
		Defaults: defaults(),
		Components: func(_ *sdk.Setup, c config) ([]sdk.Component, error) {
			return []sdk.Component{reporter{c, shared}.component()}, nil
		},
	}
}

// process is what outlasts a description.
type process struct {
	mu     sync.Mutex
	sender *sender
	// memory belongs to the one sender that runs.
	memory memory
}

func (p *process) current() *sender {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.sender
}

// replace ends the sender, and starts the next unless that is nil.
func (p *process) replace(next *sender) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sender != nil {
		p.sender.stop()
	}
	if p.sender = next; next != nil {
		next.start()
	} else {
		p.memory = memory{}
	}
}

type reporter struct {
	config config
	*process
}

// component needs nothing, so that it reports a device on which nothing else works.
func (r reporter) component() sdk.Component {
	component := sdk.Component{
		Name: name, BestEffort: true, Apply: r.apply, Check: r.check,
		Commands: []sdk.Command{{Name: name, Summary: "Send a report now, and show it", Run: r.command}},
	}
	if r.config.LogURL != "" {
		component.Requires.Programs = []string{hostProgram}
	}
	return component
}

func (r reporter) apply(ctx context.Context, host *sdk.Host) error {
	if r.config.URL == "" {
		r.replace(nil)
		return store.Erase(host, backlogFile)
	}
	proxy, err := download.Proxy(ctx, host)
	if err != nil {
		return err
	}
	courier, err := newCourier(r.config, host.Path, proxy, &r.memory)
	if err == nil {
		r.replace(newSender(courier, r.config.Every, host.Log))
	}
	return err
}

// check is ready whether or not reports arrive: an outage of the server is not the device's fault.
func (r reporter) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	if r.config.URL == "" {
		return sdk.Ready().WithWarning("%v", errNoURL), nil
	}
	s := r.current()
	if s == nil {
		return sdk.Drifted("the plugin has started again"), nil
	}
	report, warnings, err := observe(ctx, host, r.config)
	if errors.Is(err, errNoName) {
		return sdk.Ready().WithWarning("%v", err), nil
	} else if err != nil {
		return sdk.Status{}, err
	}
	status := sdk.Ready()
	next, problem := s.observe(report)
	if status.Warnings = warnings; problem != nil {
		status = status.WithWarning("%v", problem)
	}
	// Only a Check can show how the next attempt has ended.
	return status.WithRecheck(max(time.Until(next), 0) + settle), nil
}

func (r reporter) command(ctx context.Context, _ *sdk.Host, call sdk.Invocation) error {
	s := r.current()
	switch {
	case len(call.Args) > 0:
		return errors.New(`"keelson report" takes no arguments`)
	case r.config.URL == "":
		return errNoURL
	case s == nil:
		return errors.New(`nothing can be sent yet: see "keelson why report"`)
	}
	sent, err := s.sendNow(ctx)
	if err != nil {
		return err
	}
	_, err = io.WriteString(call.Stdout, sent.String())
	return err
}
