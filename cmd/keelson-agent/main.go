// Command keelson-agent is the control agent, which runs in a pod on each node.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	_ "time/tzdata" // its image contains nothing but this program

	"keelson.dev/keelson/plugins/controlagent/agent"
	"keelson.dev/keelson/sdk/private/release"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

const usage = `usage: keelson-agent run|check|--version

The plugin control-agent runs this program in a pod on each node.
  run    carry out OSUpgrades on this node
  check  fail unless the host and the Kubernetes API answer`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, strings.Join(os.Args[1:], " "))
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, subcommand string) error {
	switch subcommand {
	case "--version":
		fmt.Println("keelson-agent version", release.Version())
		return nil
	case "--help", "-h", "help":
		fmt.Println(usage)
		return nil
	case "run", "check":
	default:
		return errors.New(usage)
	}
	node, host := os.Getenv("NODE_NAME"), os.Getenv("KUBERNETES_SERVICE_HOST")
	if node == "" || host == "" {
		return errors.New("NODE_NAME or KUBERNETES_SERVICE_HOST is not set: this program runs in a pod; " +
			"add [plugins.control-agent] to the board's config")
	}
	a, err := agent.New(agent.Options{
		Node:       node,
		API:        net.JoinHostPort(host, os.Getenv("KUBERNETES_SERVICE_PORT")),
		AccountDir: "/var/run/secrets/kubernetes.io/serviceaccount",
		Host:       socket.Client(socket.Path),
		Log:        slog.New(slog.NewTextHandler(os.Stderr, nil)),
	})
	if err != nil {
		return err
	}
	if subcommand == "check" {
		return a.Check(ctx)
	}
	a.Log.Info("starting", "version", release.Version(), "node", node)
	a.Run(ctx)
	return nil
}
