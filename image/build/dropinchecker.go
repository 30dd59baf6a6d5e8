package build

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/image/build/preflight"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/sdk"
)

// DropInChecker checks many drop-ins against one board, whose plugins it keeps running. Unlike [Validate], it asks
// Kubernetes's own programs only about a drop-in that passes new settings on to them.
type DropInChecker struct {
	builder *Builder
	board   *config.Config
	keys    config.Keys
	plugins *catalog.Catalog
	sockets string
	// accepted has the results of [preflight.PassedOn] that need no further check.
	accepted map[string]bool
}

// NewDropInChecker fails if the board's plugins refuse the board itself. Close it at the end.
func NewDropInChecker(ctx context.Context, c *cache.Cache, opts Options) (*DropInChecker, error) {
	b, _, err := start(c, opts)
	if err != nil {
		return nil, err
	}
	d := &DropInChecker{builder: b}
	if err := d.open(ctx, opts); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func (d *DropInChecker) open(ctx context.Context, opts Options) error {
	b := d.builder
	if err := b.AddBoard(opts.Config); err != nil {
		return err
	}
	if err := b.LoadConfig(); err != nil {
		return err
	}
	if err := b.AddSoftware(ctx, opts.Keelson); err != nil {
		return err
	}
	if err := b.Survey(ctx); err != nil {
		return err
	}
	passed, err := preflight.PassedOn(b.Config)
	if err != nil {
		return err
	}
	d.board, d.keys, d.accepted = b.Config, config.NewKeys(b.snapshot.Schemas()), map[string]bool{passed: true}
	if d.sockets, err = catalog.MakeScratch(); err != nil {
		return err
	}
	d.plugins, err = catalog.New(b.surveyRoot(), plugins.Options{
		Dir: filepath.Join(b.surveyRoot(), catalog.PluginDir), RunDir: d.sockets, Log: hclog.NewNullLogger(),
		Workstation: true, Timing: plugins.Timing{Start: startLimit, Probe: startLimit},
	})
	return err
}

// Close ends the plugins.
func (d *DropInChecker) Close() {
	if d.plugins != nil {
		d.plugins.Close()
	}
	_ = os.RemoveAll(d.sockets) // at most, unused sockets are left in it
	d.builder.Close()
}

// Keys returns those of the shared tables and of every plugin that the image carries.
func (d *DropInChecker) Keys() config.Keys { return d.keys }

// SiteWide says whether the nodes of a cluster must agree on a key.
func (d *DropInChecker) SiteWide(key config.Key) bool {
	if key.Path[0] != "plugins" {
		return key.Path[0] == "cluster"
	}
	plugin := key.Path[1]
	if plugin == manifestsPlugin {
		return key.Path[2] == "values" || key.Path[2] == "secrets"
	}
	forAll := func(c sdk.Component) bool { return c.Scope == sdk.ClusterScope }
	return key.Shared && plugin != d.board.Board.Cluster.Engine &&
		slices.ContainsFunc(d.builder.snapshot.Plugins[plugin].Components, forAll)
}

// Awaited says whether a key is an add-on's value that a device would wait for, unless its drop-in sets it.
func (d *DropInChecker) Awaited(key config.Key) bool {
	if len(key.Path) != 5 || !slices.Equal(key.Path[:3], []string{"plugins", manifestsPlugin, "values"}) {
		return false
	}
	placeholder := "${keelson.value." + key.Path[4] + "}"
	return slices.ContainsFunc(d.builder.snapshot.Plugins[manifestsPlugin].Components, func(c sdk.Component) bool {
		objects, _ := json.Marshal(c.Objects) // they came as JSON
		return d.builder.folderOf(c.Name) == key.Path[3] && bytes.Contains(objects, []byte(placeholder))
	})
}

// Check returns the config of a device that has this drop-in. Its error has a line for each mistake.
func (d *DropInChecker) Check(ctx context.Context, file string, content []byte) (*config.Config, error) {
	b := d.builder
	device, err := d.board.With(file, content)
	if err != nil {
		return nil, b.inUsersTerms(err)
	}
	b.Config = device
	if err := b.checkCarried(d.board, file); err != nil {
		return nil, err
	}
	for name, keys := range device.Plugins {
		keys.SHA256, keys.MemoryLimit = "", 0 // as in the survey
		device.Plugins[name] = keys
	}
	snapshot, err := d.describe(ctx, device)
	if err != nil {
		return nil, b.inUsersTerms(err)
	}
	passed, err := preflight.PassedOn(device)
	if err == nil && !d.accepted[passed] {
		err = b.inUsersTerms(b.preflight(ctx, b.surveyRoot(), snapshot))
		d.accepted[passed] = err == nil
	}
	return device, err
}

func (d *DropInChecker) describe(ctx context.Context, device *config.Config) (*catalog.Snapshot, error) {
	if _, _, err := d.plugins.Configure(ctx, device, catalog.ForAll); err != nil {
		return nil, err
	}
	snapshot := d.plugins.Snapshot(nil)
	// A plugin that refuses this drop-in keeps its description of the one before.
	var refusals []error
	for _, name := range slices.Sorted(maps.Keys(snapshot.Plugins)) {
		if plugin := snapshot.Plugins[name]; plugin.Stale+plugin.Fault != "" {
			refusals = append(refusals, errors.New(plugin.Stale+plugin.Fault))
		}
	}
	return snapshot, cmp.Or(ctx.Err(), errors.Join(refusals...), snapshot.Err())
}
