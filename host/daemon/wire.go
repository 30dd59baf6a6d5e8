package daemon

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"keelson.dev/keelson/host/cluster/downtime"
	"keelson.dev/keelson/host/cluster/health"
	"keelson.dev/keelson/host/cluster/scope"
	"keelson.dev/keelson/host/config/reload"
	"keelson.dev/keelson/host/config/usb"
	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/operator/boots"
	"keelson.dev/keelson/host/operator/commands"
	"keelson.dev/keelson/host/operator/console"
	"keelson.dev/keelson/host/operator/engine"
	"keelson.dev/keelson/host/operator/inspect"
	"keelson.dev/keelson/host/operator/metrics"
	"keelson.dev/keelson/host/operator/overrides"
	"keelson.dev/keelson/host/operator/removal"
	"keelson.dev/keelson/host/operator/status"
	"keelson.dev/keelson/host/operator/watchdog"
	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/host/scheduler/components"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/host/scheduler/stopping"
	"keelson.dev/keelson/host/services/clock"
	"keelson.dev/keelson/host/services/facts"
	"keelson.dev/keelson/host/services/imagesync"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/host/services/power"
	"keelson.dev/keelson/host/services/sdkhost"
	"keelson.dev/keelson/host/services/watch"
	"keelson.dev/keelson/host/upgrades/agentapi"
	"keelson.dev/keelson/host/upgrades/trial"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/release"
)

// host has what several features share. No feature is given the host itself.
type host struct {
	Options
	registry *feature.Registry
	began    time.Time

	env     feature.Env
	boots   *boots.Log
	watcher *watch.Watcher
	kube    *kube.Client
	facts   *facts.Facts
	power   power.Switch
	hosts   *sdkhost.Builder
	config  *reload.Manager
}

// openServices sets up what the host offers to plugins, and to its own features.
func (h *host) openServices(ctx context.Context) error {
	h.began = time.Now()
	id, err := os.ReadFile(filepath.Join("/", h.Root, "/proc/sys/kernel/random/boot_id"))
	if err != nil {
		return fmt.Errorf("read the boot ID; /proc must be mounted: %w", err)
	}
	bootID := strings.TrimSpace(string(id))
	h.Log.Info("starting", "release", release.Version(), "boot", bootID)

	store, current := openState(h.Root), running.NewState(h.Log)
	h.registry.Warn(store.Damage)
	version := cmp.Or(feature.Env{Root: h.Root}.OSImage().Version, release.Version())
	if h.boots, err = boots.Begin(ctx, store.Host(), bootID, version); err != nil {
		h.Log.Warn("cannot record this boot", "cause", err)
	}

	if h.watcher, err = watch.New(h.Root); err != nil {
		return err
	}
	h.registry.OnClose(func() { _ = h.watcher.Close() }) // the process is ending
	h.facts = &facts.Facts{Root: h.Root, BootID: bootID, Running: current, Watcher: h.watcher}
	h.env = feature.Env{Root: h.Root, BootID: bootID, Log: h.Log, State: store.Host(), Running: current, Facts: h.facts}

	runtime := sdkhost.Runtime{State: current}
	h.kube = kube.New(kube.Options{Log: h.Log.Named("kube"), Node: h.facts.Node, Containers: runtime})
	h.registry.OnClose(h.kube.Close)
	h.facts.Members = h.kube.Members

	h.power = power.Switch{Env: h.env, Boots: h.boots, Init: h.Init}
	h.hosts = &sdkhost.Builder{Kube: h.kube, State: store, Shared: sdk.Host{
		Root: h.Root, Log: h.Log, Facts: h.facts, Runtime: runtime, Services: h.Init,
		Programs: plugins.Programs{Root: h.Root}, Watch: h.watcher, Power: h.power,
	}}
	return nil
}

// addFeatures is the list of the host's features. Each comes after those that it uses.
func (h *host) addFeatures(ctx context.Context) error {
	env, r, hosts := h.env, h.registry, h.hosts

	reporter := &status.Reporter{Env: env, Began: h.began, Boots: h.boots, Notify: h.Notifier.Status}
	reporter.Register(r)
	trials := &trial.Checker{Env: env, Reporter: reporter}
	trials.Register(ctx, r)
	h.facts.DeviceReadiness, h.facts.Overview = trials.Readiness, reporter.Overview

	// The config and the plugins.
	h.config = &reload.Manager{
		Env: env, Environ: h.Environ, Signals: h.Reloads, SettleTime: h.SettleTime, Boots: h.boots, Watcher: h.watcher,
	}
	if err := h.config.Register(r); err != nil {
		return err
	}
	reporter.Observe(h.config.SaveIfGood)
	dropIns := &usb.Importer{Env: env, Config: h.config, Boots: h.boots}
	dropIns.Register(r)
	h.config.AtBoot = dropIns.AtBoot

	// Running the components.
	cluster := &scope.Coordinator{Env: env, Kube: h.kube, Hosts: hosts, Baseline: trials, LeaseDuration: h.LeaseDuration}
	cluster.Register(r)
	h.facts.Rollout = cluster.Rollout
	syncer := &imagesync.Syncer{Env: env, ClusterRunsOtherImages: cluster.RunsOtherImages}
	syncer.Register(r)
	runner := &components.Runner{
		Env: env, Scope: cluster, Services: h.Init, EnsureImages: syncer.Ensure, UseKubeconfig: h.kube.Use,
	}
	runner.Register(r)
	clock.Repairer{Env: env, Watcher: h.watcher, Runtime: hosts.Shared.Runtime, Services: h.Init}.Register(r)

	// Taking components, or the node, out of service.
	stopper := &stopping.Stopper{Env: env, Queue: h.config, Hosts: hosts, Services: h.Init}
	stopper.Register(r)
	stopping.OffSwitch{Env: env, Services: h.Init}.Register(r)
	outages := &downtime.Service{Env: env, Hosts: hosts, Trials: trials, Stopper: stopper, RebootNow: h.power.RebootNow}
	outages.Register(r)
	hosts.Shared.Downtime, trials.GoingDown = outages, outages.GoingDown
	(&engine.Switch{Env: env, Queue: h.config, Stopper: stopper, Outages: outages}).Register(ctx, r)
	requested := &overrides.Store{Env: env, Queue: h.config}
	requested.Register(ctx, r)
	removal.Remover{
		Env: env, Queue: h.config, Overrides: requested, Kube: h.kube, Hosts: hosts, Cluster: cluster, Stopper: stopper,
	}.Register(r)

	// Answering operators, the control agent and the init system.
	subcommands := commands.Runner{Running: env.Running, Hosts: hosts}
	subcommands.Register(r)
	inspect.Inspector{Env: env, Kube: h.kube, Hosts: hosts}.Register(r)
	agentapi.Server{Env: env, Commands: subcommands, Reporter: trials}.Register(r)
	(&health.Publisher{Env: env, Kube: h.kube, NodeName: cluster.NodeName, Trials: trials}).Register(r)
	(&metrics.Server{Status: reporter.Full}).Register(r)
	(&console.Display{Env: env, Reporter: reporter}).Register(r)
	watchdog.Checker{Env: env, Watchdog: h.Notifier.Watchdog, BusyFor: h.config.BusyFor}.Register(r)
	return nil
}
