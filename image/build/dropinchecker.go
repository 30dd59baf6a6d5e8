package build

import (
	"bytes"
	"context"
	"encoding/json"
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

// DropInChecker checks many drop-ins against one board, whose plugins it keeps running. It asks the plugins that a
// drop-in configures about each one. Unlike [Validate], it has the rest describe only each new kind of device, and asks
// Kubernetes's own programs only about new settings for them. It takes an engine's keys on trust.
type DropInChecker struct {
	builder *Builder
	board   *config.Config
	keys    config.Keys
	sockets string
	// all runs every plugin of a device, and some only those that are configured.
	all, some  *catalog.Catalog
	configured map[string]bool
	// accepted has the kinds of device, and the results of [preflight.PassedOn], that need no further check.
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
	b.TurnOnFirewall() // as Validate does
	b.turnOnSealed()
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
	d.configured = map[string]bool{"kube-vip": true} // by the endpoint
	if d.all, err = d.newCatalog("a"); err == nil {
		d.some, err = d.newCatalog("s")
	}
	return err
}

// newCatalog takes a short name, since a socket's path is limited.
func (d *DropInChecker) newCatalog(name string) (*catalog.Catalog, error) {
	root := d.builder.surveyRoot()
	return catalog.New(root, plugins.Options{
		Dir: filepath.Join(root, catalog.PluginDir), RunDir: filepath.Join(d.sockets, name), Log: hclog.NewNullLogger(),
		Workstation: true, Timing: plugins.Timing{Start: startLimit, Probe: startLimit},
	})
}

// Close ends the plugins.
func (d *DropInChecker) Close() {
	for _, running := range []*catalog.Catalog{d.all, d.some} {
		if running != nil {
			running.Close()
		}
	}
	_ = os.RemoveAll(d.sockets) // at most, unused sockets are left in it
	d.builder.Close()
}

// Keys returns those of the shared tables and of every plugin that the image carries.
func (d *DropInChecker) Keys() config.Keys { return d.keys }

// Read returns the config of a device that has this drop-in, and asks no plugin about it.
func (d *DropInChecker) Read(file string, content []byte) (*config.Config, error) {
	device, err := d.board.With(file, content)
	return device, d.builder.inUsersTerms(err)
}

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
