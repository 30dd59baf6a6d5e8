package build

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/image/build/preflight"
	"keelson.dev/keelson/sdk"
)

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
	part, err := d.checkConfigured(ctx, device)
	if err == nil {
		err = d.checkWhole(ctx, device, part)
	}
	return device, b.inUsersTerms(err)
}

// checkConfigured leaves out the engine, whose description takes longest.
func (d *DropInChecker) checkConfigured(ctx context.Context, device *config.Config) (*catalog.Snapshot, error) {
	part := *device
	part.Plugins = maps.Clone(device.Plugins)
	maps.DeleteFunc(part.Plugins, func(name string, _ config.Plugin) bool {
		own, _ := device.Table(name, nil) // without a schema it cannot fail
		boards, _ := d.board.Table(name, nil)
		// A plugin stays for the drop-ins that follow, since starting it again costs more than asking it.
		d.configured[name] = d.configured[name] || !bytes.Equal(own, boards)
		return !d.configured[name] || name == device.Board.Cluster.Engine
	})
	snapshot, err := describe(ctx, d.some, &part)
	if err != nil {
		return nil, err
	}
	for _, node := range snapshot.Graph.Nodes {
		if node.Invalid != "" && node.Fault != "" {
			err = errors.Join(err, node.Err())
		}
	}
	return snapshot, err
}

func (d *DropInChecker) checkWhole(ctx context.Context, device *config.Config, part *catalog.Snapshot) error {
	passed, err := preflight.PassedOn(device)
	if err != nil {
		return err
	}
	kind, err := kindOf(device, part)
	if err != nil || (d.accepted[kind] && d.accepted[passed]) {
		return err
	}
	snapshot, err := describe(ctx, d.all, device)
	if err == nil {
		err = snapshot.Err()
	}
	if err == nil && !d.accepted[passed] {
		err = d.builder.preflight(ctx, d.builder.surveyRoot(), snapshot)
	}
	if err == nil {
		d.accepted[kind], d.accepted[passed] = true, true
	}
	return err
}

// kindOf is the same for devices that differ only in their names and keys,
// and in those settings of the described plugins that leave the graph as it is.
func kindOf(device *config.Config, described *catalog.Snapshot) (string, error) {
	board := device.Board
	board.Node.Name, board.Node.Labels, board.Node.Annotations, board.Cluster.Endpoint = "", nil, nil, ""
	var engine sdk.Object
	table, _ := device.Table(board.Cluster.Engine, nil) // without a schema it cannot fail
	if err := json.Unmarshal(table, &engine); err != nil {
		return "", err
	}
	for _, key := range []string{"ca", "token", "authorities", "peers"} {
		if site := engine.Object("site"); site[key] != nil {
			site[key] = true
		}
	}
	kind := []any{board, device.Board.Cluster.Endpoint == "", engine, device.Plugins, device.Components}
	for _, name := range slices.Sorted(maps.Keys(described.Plugins)) {
		for _, c := range described.Plugins[name].Components {
			kind = append(kind, c.Name, c.Needs, c.After, c.Before, c.Provides, c.Roles, c.BestEffort)
		}
	}
	text, err := json.Marshal(kind)
	return string(text), err
}

// describe fails if a plugin refuses the config. In the snapshot, that one would keep its earlier description.
func describe(ctx context.Context, running *catalog.Catalog, device *config.Config) (*catalog.Snapshot, error) {
	if _, _, err := running.Configure(ctx, device, catalog.ForAll); err != nil {
		return nil, err
	}
	snapshot := running.Snapshot(nil)
	var refusals []error
	for _, name := range slices.Sorted(maps.Keys(snapshot.Plugins)) {
		if plugin := snapshot.Plugins[name]; plugin.Stale+plugin.Fault != "" {
			refusals = append(refusals, errors.New(plugin.Stale+plugin.Fault))
		}
	}
	return snapshot, cmp.Or(ctx.Err(), errors.Join(refusals...))
}
