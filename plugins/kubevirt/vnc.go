package kubevirt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"sync"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

const vncUsage = "NAMESPACE/NAME [PORT]"

var machineName = regexp.MustCompile(`^([a-z0-9][a-z0-9-]*)/([a-z0-9][a-z0-9.-]*)$`)

func vncCommand() sdk.Command {
	return sdk.Command{Name: "vnc", Usage: vncUsage, Summary: "Offer a virtual machine's screen on a loopback port, until interrupted", Run: vnc}
}

func vnc(ctx context.Context, host *sdk.Host, call sdk.Invocation) error {
	machine, port, err := parseVNCArguments(call.Args)
	if err != nil {
		return err
	}
	if err := requireRunning(ctx, host, machine); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp4", net.JoinHostPort("127.0.0.1", port))
	if err != nil {
		return fmt.Errorf("%w; name another port, or none for a free one", err)
	}
	var viewers sync.WaitGroup
	defer viewers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	if _, err := fmt.Fprintf(call.Stdout, "vnc://%s\n", listener.Addr()); err != nil {
		return err
	}
	var complaining sync.Mutex
	for {
		viewer, err := listener.Accept()
		if ctx.Err() != nil && err != nil {
			return nil
		} else if err != nil {
			return fmt.Errorf("accept a viewer: %w", err)
		}
		viewers.Go(func() {
			if err := relay(ctx, host, machine, viewer); err != nil && ctx.Err() == nil {
				complaining.Lock()
				defer complaining.Unlock()
				_, _ = fmt.Fprintf(call.Stderr, "cannot reach the screen of %s: %v\n", machine, err)
			}
		})
	}
}

func parseVNCArguments(args []string) (machine sdk.Ref, port string, _ error) {
	if len(args) == 0 || len(args) > 2 || !machineName.MatchString(args[0]) {
		return sdk.Ref{}, "", errors.New("usage: keelson vnc " + vncUsage)
	}
	if port = "0"; len(args) == 2 {
		port = args[1]
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return sdk.Ref{}, "", fmt.Errorf("%q is not a port from 1 to 65535", port)
	}
	parts := machineName.FindStringSubmatch(args[0])
	return sdk.Ref{APIVersion: apiVersion, Kind: instances().Kind, Namespace: parts[1], Name: parts[2]}, port, nil
}

func requireRunning(ctx context.Context, host *sdk.Host, ref sdk.Ref) error {
	switch machine, err := addon.Lookup(ctx, host, ref); {
	case err != nil:
		return err
	case machine == nil:
		return fmt.Errorf(`no machine %s/%s is running; "kubectl get vmi -A" lists those that are`, ref.Namespace, ref.Name)
	case machine.String("status", "phase") != "Running":
		return fmt.Errorf("machine %s/%s has no screen in phase %q; try again once it runs", ref.Namespace, ref.Name, machine.String("status", "phase"))
	}
	return nil
}

// relay carries one viewer's session, until either side or the caller ends it.
func relay(ctx context.Context, host *sdk.Host, machine sdk.Ref, viewer net.Conn) error {
	var copying sync.WaitGroup
	defer copying.Wait()
	defer func() { _ = viewer.Close() }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	path := fmt.Sprintf("/apis/%s/v1/namespaces/%s/virtualmachineinstances/%s/vnc", subresourcesAPI, machine.Namespace, machine.Name)
	screen, err := host.Kube.Stream(ctx, path, "plain.kubevirt.io")
	if err != nil {
		return err
	}
	defer func() { _ = screen.Close() }()
	carry := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from) // however it ends, the session is over
		cancel()
	}
	copying.Go(func() { carry(screen, viewer) })
	copying.Go(func() { carry(viewer, screen) })
	<-ctx.Done()
	return nil
}
