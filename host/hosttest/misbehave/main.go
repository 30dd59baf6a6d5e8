package misbehave

import (
	"fmt"
	"math"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"

	"keelson.dev/keelson/sdk/private/wire"
	"keelson.dev/keelson/sdk/serve"
)

// Main becomes the plugin if this process was started as one, and else returns.
func Main() {
	if len(os.Args) != 4 || os.Args[1] != flag {
		return
	}
	p := &plugin{behaviour: Behaviour(os.Args[2]), name: os.Args[3]}
	p.beforeServing()
	serve.Plugin(p)
}

func (p *plugin) beforeServing() {
	socket := filepath.Join(os.Getenv("PLUGIN_UNIX_SOCKET_DIR"), "plugin")
	switch p.behaviour {
	case NotAPlugin:
		fmt.Println("usage: frobnicate FILE")
		os.Exit(0)
	case NoHandshake:
		hang()
	case PrintsFirst:
		fmt.Println("starting up")
	case OtherProtocol:
		fmt.Printf("1|99|unix|%s|grpc\n", socket)
		hang()
	case DeadSocket:
		fmt.Printf("1|%d|unix|%s|grpc\n", wire.Protocol, socket)
		hang()
	case ExitsAtStart:
		fmt.Fprintln(os.Stderr, "no licence file")
		os.Exit(3)
	case IgnoresTerm:
		signal.Ignore(syscall.SIGTERM)
	case LeavesChildren:
		p.child = spawn()
	case Floods:
		go flood(os.Stderr)
	case HugeReply:
		p.serveWithoutLimits(socket)
	default:
	}
}

func hang() { time.Sleep(math.MaxInt64) }

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func spawn() int {
	child := &exec.Cmd{
		Path: "/bin/sh", Args: []string{"sh", "-c", "trap '' TERM; exec sleep 600"},
		Stdout: os.Stdout, Stderr: os.Stderr,
	}
	must(child.Start())
	return child.Process.Pid
}

func flood(to *os.File) {
	lines := strings.Repeat("flood\n", 1000) + strings.Repeat("x", 1<<20) + "\n"
	for {
		if _, err := to.WriteString(lines); err != nil {
			return
		}
	}
}

// serveWithoutLimits does without package serve, which would refuse to send a
// huge reply, and without go-plugin, as a plugin in another language does.
func (p *plugin) serveWithoutLimits(socket string) {
	host, err := wire.DialHost(os.Getenv(wire.HostSocketKey))
	must(err)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	must(err)
	fmt.Printf("1|%d|unix|%s|grpc\n", wire.Protocol, socket)
	must(wire.NewServer(p, host, hclog.NewNullLogger()).GRPC(grpc.MaxSendMsgSize(math.MaxInt32)).Serve(listener))
}
