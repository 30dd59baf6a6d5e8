package cli

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/daemon"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/operator/logs"
	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/host/plugins/catalog"
)

// addLogs adds other programs' logs. One that cannot be read ends with the reason.
func (a App) addLogs(ctx context.Context, services []string, add func(name string, content []byte)) {
	addLog := func(name string, read func(context.Context) ([]byte, error)) {
		ctx, cancel := context.WithTimeout(ctx, partTimeout)
		defer cancel()
		content, err := read(ctx)
		if err != nil {
			content = fmt.Appendln(content, err)
		}
		if len(content) > 0 {
			add("logs/"+name, content)
		}
	}
	addLog("kernel.log", func(ctx context.Context) ([]byte, error) { return logs.Kernel(ctx, a.Root) })
	addLog("crash.log", func(context.Context) ([]byte, error) { return logs.Tail(filepath.Join(a.Root, logs.CrashFile)) })
	for _, service := range services {
		addLog("services/"+filepath.Base(service)+".log", func(ctx context.Context) ([]byte, error) {
			return logs.Service(ctx, a.Root, service)
		})
	}
	for _, file := range logs.StaticPods(a.Root) {
		addLog("pods/"+file, func(context.Context) ([]byte, error) {
			return logs.Tail(filepath.Join(a.Root, logs.PodsDir, file))
		})
	}
}

// servicesAndSecrets looks at each config that may have left traces in a log:
// the one on disk, the last good one and the one that runs. Any may be missing.
func (a App) servicesAndSecrets(ctx context.Context) (services, secrets []string) {
	onDisk, _ := config.Load(config.Sources{Root: a.Root, Environ: a.Environ})
	lastGood, _ := daemon.RecordedConfig(a.Root)
	if onDisk != nil && lastGood != nil && slices.Equal(onDisk.Snapshot(), lastGood.Snapshot()) {
		lastGood = nil
	}
	for _, cfg := range []*config.Config{onDisk, lastGood} {
		if cfg == nil {
			continue
		}
		snapshot, err := a.surveyOwn(ctx, cfg)
		if err != nil {
			secrets = append(secrets, cfg.Secrets(nil)...)
			continue
		}
		secrets = append(secrets, cfg.Secrets(snapshot.Schemas())...)
		for _, node := range snapshot.Graph.Nodes {
			services = append(services, node.Services...)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, partTimeout)
	defer cancel()
	running, _ := control.Secrets.Do(ctx, a.client(), control.None{})
	slices.Sort(services)
	return slices.Compact(services), append(secrets, running...)
}

func (a App) surveyOwn(ctx context.Context, cfg *config.Config) (*catalog.Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, partTimeout)
	defer cancel()
	options := plugins.Options{
		Dir: filepath.Join(a.Root, catalog.PluginDir), Log: hclog.NewNullLogger(), Workstation: a.Root != "/",
	}
	return catalog.Survey(ctx, a.Root, cfg, options)
}
