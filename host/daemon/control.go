package daemon

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/operator/boots"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/host/services/kube/kubeconfig"
	"keelson.dev/keelson/sdk"
)

func (d *daemon) controlServer() *control.Server {
	server := control.NewServer()
	control.Status.Handle(server, func(ctx context.Context, _ control.None) (report.Device, error) {
		device, _ := d.status(ctx)
		return device, nil
	})
	control.Watch.Handle(server, d.watchStatus)
	control.Kubeconfig.Handle(server, d.kubeconfig)
	control.Boots.Handle(server, func(context.Context, control.None) ([]boots.Boot, error) { return d.boots.All(), nil })
	control.Reload.Handle(server, func(ctx context.Context, _ control.None) ([]string, error) {
		return inLoop(ctx, d.loop, d.loop.reload)
	})
	control.Config.Handle(server, func(ctx context.Context, _ control.None) ([]config.Value, error) {
		v, err := d.current(ctx)
		if err != nil {
			return nil, err
		}
		return v.Config.Values(v.Schemas()), nil
	})
	control.Secrets.Handle(server, func(ctx context.Context, _ control.None) ([]string, error) {
		v, err := d.current(ctx)
		if err != nil {
			return nil, err
		}
		return v.Config.Secrets(v.Schemas()), nil
	})
	control.Diff.Handle(server, d.diff)
	control.Pause.Handle(server, through(d.loop, d.loop.pause))
	control.Resume.Handle(server, through(d.loop, d.loop.resume))
	control.Remove.Handle(server, through(d.loop, d.loop.remove))
	control.RemoveLeftovers.Handle(server, d.removeLeftovers)
	control.Kept.Handle(server, d.listKept)
	control.DeleteKept.Handle(server, d.deleteKept)
	d.handleCluster(server)
	control.Commands.Handle(server, d.commands)
	server.HandleInvoke(d.invoke)
	return server
}

// through has a handler run in the loop.
func through[Request, Answer any](l *loop, handle func(context.Context, Request) (Answer, error)) func(context.Context, Request) (Answer, error) {
	return func(ctx context.Context, request Request) (Answer, error) {
		return inLoop(ctx, l, func(ctx context.Context) (Answer, error) { return handle(ctx, request) })
	}
}

func (d *daemon) kubeconfig(ctx context.Context, life time.Duration) ([]byte, error) {
	if life < kubeconfig.ShortestLife {
		return nil, fmt.Errorf("--valid must be at least %s", kubeconfig.ShortestLife)
	}
	if path, err := (facts{d}).Output(ctx, sdk.EngineFiles, sdk.OutputAdminKubeconfig); err == nil {
		return kubeconfig.Issue(ctx, d.kube.For("keelson"), d.path(path), life)
	}
	path, err := facts{d}.Output(ctx, sdk.EngineFiles, sdk.OutputKubeconfig)
	if err != nil {
		return nil, fmt.Errorf(`there is no kubeconfig yet: see "keelson why %s"`, sdk.EngineFiles)
	}
	// A worker's only names the kubelet's files. A witness may have an administrator's key in it.
	text, err := os.ReadFile(d.path(path))
	if bytes.Contains(text, []byte("client-key-data")) {
		return kubeconfig.Issue(ctx, d.kube.For("keelson"), d.path(path), life)
	}
	return text, err
}

func (d *daemon) commands(ctx context.Context, _ control.None) ([]control.Command, error) {
	v, err := d.current(ctx)
	if err != nil {
		return nil, err
	}
	var commands []control.Command
	for _, node := range v.Graph.Nodes {
		for _, c := range node.Commands {
			if node.Live() && !slices.ContainsFunc(commands, func(known control.Command) bool { return known.Name == c.Name }) {
				commands = append(commands, control.Command{Name: c.Name, Usage: c.Usage, Summary: c.Summary})
			}
		}
	}
	return commands, nil
}

func (d *daemon) invoke(ctx context.Context, name string, call sdk.Invocation) error {
	v, err := d.current(ctx)
	if err != nil {
		return err
	}
	for _, node := range v.Graph.Nodes {
		for _, c := range node.Commands {
			if node.Live() && c.Name == name {
				return c.Run(ctx, component{d, v, node}.host(), call)
			}
		}
	}
	return fmt.Errorf(`no running plugin has the command %q: see "keelson help"`, name)
}
