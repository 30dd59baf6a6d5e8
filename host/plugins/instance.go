package plugins

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/retry"
	"keelson.dev/keelson/sdk/private/wire"
)

// instance is one run of a plugin's executable.
type instance struct {
	process *Process
	// life ends, with the first reason given to end, when the run is over.
	life context.Context
	end  context.CancelCauseFunc
	// down is closed once the Process has recorded that reason.
	down chan struct{}

	output   *output
	host     *wire.HostServer
	child    *child
	conn     *grpc.ClientConn
	client   *wire.Client
	info     sdk.Info
	cleanups []func()

	poller    poller
	calls     atomic.Int32
	described atomic.Bool
	// The Process's lock guards these. undescribed is why the replay failed, and
	// unrepeatable says that it gave another description.
	undescribed  error
	unrepeatable bool
}

func newInstance(ctx context.Context, p *Process) *instance {
	life, end := context.WithCancelCause(context.Background())
	if ctx.Err() != nil {
		end(errStopped)
	}
	detach := context.AfterFunc(ctx, func() { end(errStopped) })
	return &instance{
		process: p, life: life, end: end, down: make(chan struct{}), cleanups: []func(){func() { detach() }},
		output: newOutput(life, p.log, p.name), host: wire.NewHostServer(p.log), poller: newPoller(p.timing.Poll),
	}
}

func (i *instance) start(file fileID) error {
	p := i.process
	if err := errors.Join(i.life.Err(), p.checkExecutable(file)); err != nil {
		return err
	}
	if err := i.within(p.timing.Start, "did not send its handshake", i.connect); err != nil {
		return err
	}
	return i.within(p.timing.Start, "did not answer Info", i.readInfo)
}

// within kills the plugin if a step takes too long, which also ends the step.
func (i *instance) within(limit time.Duration, failure string, step func() error) error {
	defer time.AfterFunc(limit, func() { i.end(fmt.Errorf("%s within %s and was killed", failure, limit)) }).Stop()
	return step()
}

func (i *instance) connect() error {
	client := goplugin.NewClient(&goplugin.ClientConfig{
		HandshakeConfig: goplugin.HandshakeConfig{
			ProtocolVersion: wire.Protocol, MagicCookieKey: wire.CookieKey, MagicCookieValue: wire.CookieValue,
		},
		Plugins:          goplugin.PluginSet{},
		AllowedProtocols: []goplugin.Protocol{goplugin.ProtocolGRPC},
		RunnerFunc:       i.newRunner,
		UnixSocketConfig: &goplugin.UnixSocketConfig{TempDir: i.process.supervisor.sockets},
		SkipHostEnv:      true,
		GRPCDialOptions:  wire.DialOptions(),
		SyncStdout:       i.output.stream(),
		SyncStderr:       i.output.stream(),
		Logger:           hclog.NewNullLogger(), // our own errors say more
	})
	i.cleanups = append(i.cleanups, client.Kill)
	if _, err := client.Start(); err != nil {
		if i.child != nil {
			i.awaitExit()
		}
		return err
	}
	connected, err := client.Client()
	if err != nil {
		i.awaitExit()
		return fmt.Errorf("does not serve gRPC on the socket that its handshake names: %w", err)
	}
	overGRPC, ok := connected.(*goplugin.GRPCClient)
	if !ok {
		return errors.New("does not speak gRPC")
	}
	i.conn = overGRPC.Conn
	i.client = wire.NewClient(i.conn, i.host, i.process.timing.Cancel)
	return nil
}

func (i *instance) readInfo() (err error) {
	i.info, err = i.client.Info(i.life)
	if errors.Is(err, wire.ErrBroken) {
		i.awaitExit()
		return errors.New("does not serve gRPC on the socket that its handshake names")
	}
	if err != nil {
		return fmt.Errorf("failed to answer Info: %s", excerpt(err.Error()))
	}
	if i.info.Name != i.process.name {
		return fmt.Errorf("calls itself %q; a plugin's file must have the plugin's name", excerpt(i.info.Name))
	}
	return nil
}

// awaitExit follows a lost connection. Most likely the plugin is dying, and its
// exit will give the better reason.
func (i *instance) awaitExit() {
	_ = retry.Sleep(i.life, reapWait) // the caller goes on either way
}

// awaitDown delays a failed call until its work has really ended. Should
// the kernel keep the process for longer, later calls fail until it is gone.
func (i *instance) awaitDown() {
	<-i.down
	select {
	case <-i.child.gone:
	case <-time.After(i.process.timing.Terminate + reapWait):
	}
}

// release waits for the process to be gone. Only then can go-plugin's Kill be
// trusted to return.
func (i *instance) release() {
	if i.child != nil {
		<-i.child.gone
	}
	for _, cleanup := range i.cleanups {
		cleanup()
	}
}

// removeLater has a folder go with the instance. What is left, the next
// supervisor clears.
func (i *instance) removeLater(dir string) {
	i.cleanups = append(i.cleanups, func() { _ = os.RemoveAll(dir) })
}
