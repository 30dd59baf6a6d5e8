// Package serve turns an [sdk.Plugin] into a program:
//
//	func main() { serve.Plugin(definition) }
package serve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"syscall"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wire"
)

// Plugin serves p to the host that started this process, and never returns.
// Nothing may be printed on standard output before it is called. When the host
// dies, so does the process, and its children with it.
//
// Run by hand, the program says what it is and how to install it.
func Plugin(p sdk.Plugin) {
	var err error
	if os.Getenv(wire.CookieKey) == wire.CookieValue {
		err = run(p)
	} else {
		err = introduce(p)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func run(p sdk.Plugin) error {
	if err := exitWithHost(); err != nil {
		return err
	}
	host, err := wire.DialHost(os.Getenv(wire.HostSocketKey))
	if err != nil {
		return err
	}
	// This is the real standard error, which go-plugin is about to replace.
	level := hclog.LevelFromString(os.Getenv(wire.LogLevelKey))
	log := hclog.New(&hclog.LoggerOptions{Output: os.Stderr, Level: level, JSONFormat: true, DisableTime: true})
	server := wire.NewServer(p, host, log)
	goplugin.Serve(&goplugin.ServeConfig{
		HandshakeConfig: goplugin.HandshakeConfig{
			ProtocolVersion: wire.Protocol, MagicCookieKey: wire.CookieKey, MagicCookieValue: wire.CookieValue,
		},
		Plugins:    goplugin.PluginSet{"keelson": overGRPC{}},
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server { return server.GRPC(options...) },
		Logger:     log,
	})
	return nil
}

// introduce says what the program is. That is an error, because it has done no work.
func introduce(p sdk.Plugin) error {
	info, err := p.Info()
	if err != nil {
		return fmt.Errorf("this Keelson plugin cannot introduce itself: %w", err)
	}
	about := fmt.Sprintf("%s %s is a Keelson plugin (protocol %d).\n", info.Name, info.Version, wire.Protocol)
	if info.Summary != "" {
		about += info.Summary + "\n"
	}
	return fmt.Errorf("%s\nKeelson starts it; it does nothing by itself. Install it as\n"+
		"/usr/libexec/keelson/plugins/%[2]s and add [plugins.%[2]s] to the board's config", about, info.Name)
}

// overGRPC has go-plugin choose gRPC. The server comes with its service registered.
type overGRPC struct {
	goplugin.NetRPCUnsupportedPlugin
}

func (overGRPC) GRPCServer(*goplugin.GRPCBroker, *grpc.Server) error { return nil }

func (overGRPC) GRPCClient(context.Context, *goplugin.GRPCBroker, *grpc.ClientConn) (any, error) {
	return nil, errors.ErrUnsupported
}

// exitWithHost ends this process and its children when the host's end of the
// inherited pipe closes, as it does however the host dies.
func exitWithHost() error {
	fd, err := strconv.Atoi(os.Getenv(wire.LifelineKey))
	if err != nil {
		return fmt.Errorf("%s names no file descriptor; let Keelson start this plugin", wire.LifelineKey)
	}
	syscall.CloseOnExec(fd)
	lifeline := os.NewFile(uintptr(fd), "lifeline")
	go func() {
		_, _ = io.Copy(io.Discard, lifeline) // an error is an end too
		// This reaches only a group that this process leads, never the host's.
		_ = syscall.Kill(-os.Getpid(), syscall.SIGKILL)
		os.Exit(1)
	}()
	return nil
}
