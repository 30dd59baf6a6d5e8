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

const (
	vncUsage = "NAMESPACE/NAME [PORT|-]"
	// vncDir is root's alone. Any port, even on loopback, is open to every local user and host-network pod.
	vncDir = sdk.RunDir + "/vnc"
	// stdio in place of a port selects the command's own input and output.
	stdio = "-"
)

var machineName = regexp.MustCompile(`^([a-z0-9][a-z0-9-]*)/([a-z0-9][a-z0-9.-]*)$`)

func vncCommand() sdk.Command {
	return sdk.Command{
		Name: "vnc", Usage: vncUsage, Run: vnc,
		Summary: "Serve a virtual machine's VNC console on a socket for SSH to forward, or on stdio with -",
	}
}

func vnc(ctx context.Context, host *sdk.Host, call sdk.Invocation) error {
	machine, port, err := parseVNCArguments(call.Args)
	if err != nil {
		return err
	}
	if err := requireRunning(ctx, host, machine); err != nil {
		return err
	}
	if port == stdio {
		return relayStdio(ctx, host, machine, call)
	}
	socket := socketOf(machine)
	listener, err := listenPrivately(ctx, host.Path(socket))
	if err != nil {
		return fmt.Errorf("serve the VNC console on %s: %w", socket, err)
	}
	defer func() { _ = listener.Close() }()
	var viewers sync.WaitGroup
	defer viewers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	const directions = "on your own computer: ssh -N -L %s:%s root@DEVICE\nand there open vnc://127.0.0.1:%[1]s\n"
	if _, err := fmt.Fprintf(call.Stdout, directions, port, socket); err != nil {
		return err
	}
	var printing sync.Mutex
	for {
		viewer, err := listener.Accept()
		if ctx.Err() != nil && err != nil {
			return nil
		} else if err != nil {
			return fmt.Errorf("accept a viewer: %w", err)
		}
		viewers.Go(func() {
			if err := relay(ctx, host, machine, viewer); err != nil && ctx.Err() == nil {
				printing.Lock()
				defer printing.Unlock()
				_, _ = fmt.Fprintf(call.Stderr, "cannot reach the VNC console of %s: %v\n", machine, err)
			}
		})
	}
}

func parseVNCArguments(args []string) (machine sdk.Ref, port string, _ error) {
	if len(args) == 0 || len(args) > 2 || !machineName.MatchString(args[0]) {
		return sdk.Ref{}, "", errors.New("usage: keelson vnc " + vncUsage)
	}
	if port = "5900"; len(args) == 2 {
		port = args[1]
	}
	if number, err := strconv.ParseUint(port, 10, 16); port != stdio && (err != nil || number == 0) {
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
		return fmt.Errorf(`no virtual machine %s/%s is running; "kubectl get vmi -A" lists those that are`,
			ref.Namespace, ref.Name)
	case machine.String("status", "phase") != "Running":
		return fmt.Errorf("virtual machine %s/%s is in phase %q; try again once it is Running",
			ref.Namespace, ref.Name, machine.String("status", "phase"))
	}
	return nil
}

// relayStdio serves one viewer, for a caller who is root only through sudo.
func relayStdio(ctx context.Context, host *sdk.Host, machine sdk.Ref, call sdk.Invocation) error {
	// A read of the input cannot be interrupted, but a pipe can be closed under it.
	viewer, caller := net.Pipe()
	go func() {
		_, _ = io.Copy(caller, call.Stdin) // however it ends, the viewer has left
		_ = caller.Close()
	}()
	var printing sync.WaitGroup
	defer printing.Wait()
	printing.Go(func() {
		_, _ = io.Copy(call.Stdout, caller)
		_ = caller.Close()
	})
	return relay(ctx, host, machine, viewer)
}

// relay carries one viewer's session, until either side or the caller ends it.
func relay(ctx context.Context, host *sdk.Host, machine sdk.Ref, viewer net.Conn) error {
	var copying sync.WaitGroup
	defer copying.Wait()
	defer func() { _ = viewer.Close() }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	path := fmt.Sprintf("/apis/%s/v1/namespaces/%s/virtualmachineinstances/%s/vnc",
		subresourcesAPI, machine.Namespace, machine.Name)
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
