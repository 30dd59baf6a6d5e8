package plugins

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin/runner"

	"keelson.dev/keelson/sdk/private/wire"
)

// childRunner has go-plugin use our own [child]. The library's would signal one
// process only, miss an exit while a descendant keeps a pipe open, and log a flood.
type childRunner struct {
	*instance
	environment   []string
	sockets       string
	handshake     string
	handshakeRead chan struct{}
}

func (i *instance) newRunner(_ hclog.Logger, template *exec.Cmd, sockets string) (runner.Runner, error) {
	i.removeLater(sockets)
	socket := filepath.Join(sockets, "host")
	listener, err := new(net.ListenConfig).Listen(i.life, "unix", socket)
	if err != nil {
		return nil, fmt.Errorf("cannot be given a socket: %w", err)
	}
	server := i.host.GRPC()
	go func() { _ = server.Serve(listener) }() // it ends only by Stop
	i.cleanups = append(i.cleanups, server.Stop)

	environment := append(inheritedEnvironment(), template.Env...)
	environment = append(environment, wire.HostSocketKey+"="+socket,
		wire.LogLevelKey+"="+i.process.log.GetLevel().String())
	return &childRunner{instance: i, environment: environment, sockets: sockets, handshakeRead: make(chan struct{})}, nil
}

// inheritedEnvironment leaves out the host's config, which may contain secrets,
// and the init system's notification socket.
func inheritedEnvironment() []string {
	environment := []string{"PATH=" + usualPath}
	for _, key := range []string{
		"PATH", "HOME", "TMPDIR", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR",
		"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
	} {
		if value := os.Getenv(key); value != "" {
			environment = append(environment, key+"="+value) // the last of a key counts
		}
	}
	return environment
}

// Start also reads the handshake, to say exactly what is wrong with one.
func (r *childRunner) Start(context.Context) error {
	child, err := startChild(r.process.path, r.environment, r.output)
	if err != nil {
		return explainExec(r.process.path, err)
	}
	r.child = child
	context.AfterFunc(r.life, func() {
		if cause := context.Cause(r.life); errors.Is(cause, errStopped) || errors.Is(cause, errAsleep) {
			child.terminate(r.process.timing.Terminate)
		}
		child.kill()
	})
	go func() {
		<-child.gone
		<-r.handshakeRead // a bad handshake explains more than the exit after it
		r.end(r.explainExit())
	}()
	defer close(r.handshakeRead)
	if err := r.readHandshake(); err != nil {
		r.end(err)
		return err
	}
	return nil
}

func (r *childRunner) readHandshake() error {
	select {
	case r.handshake = <-r.child.firstLine:
	case <-r.life.Done():
		return context.Cause(r.life)
	case <-r.child.gone:
		if len(r.child.firstLine) == 0 {
			return fmt.Errorf("sent no handshake: it %w", r.explainExit())
		}
		r.handshake = <-r.child.firstLine
	}
	return checkHandshake(r.handshake, r.sockets)
}

func (r *childRunner) Wait(context.Context) error {
	<-r.child.gone
	return nil
}

// Kill leaves it to the end of the instance's life, which always follows.
func (*childRunner) Kill(context.Context) error { return nil }

func (r *childRunner) ID() string {
	if r.child == nil {
		return ""
	}
	return strconv.Itoa(r.child.pid())
}

func (r *childRunner) Name() string                  { return r.process.name }
func (r *childRunner) Stdout() io.ReadCloser         { return io.NopCloser(strings.NewReader(r.handshake)) }
func (*childRunner) Stderr() io.ReadCloser           { return io.NopCloser(strings.NewReader("")) }
func (*childRunner) Diagnose(context.Context) string { return "" }

func (*childRunner) PluginToHost(network, address string) (string, string, error) {
	return network, address, nil
}

func (*childRunner) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}
