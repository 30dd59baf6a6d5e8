package site

import (
	"bytes"
	"context"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/config/media"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/tomlfile"
)

// draft gives each of a site's devices its content, or finds the mistakes in their rows.
func (p *provisioner) draft(ctx context.Context, s *fleetSite) {
	p.shareSettings(s)
	var dropIns []bootstrap.DropIn
	if p.nameNodes(s) {
		var err error
		if dropIns, err = p.plan(s); err != nil {
			p.fail(s.devices[0].cell(siteColumn), "%s", strings.ReplaceAll(err.Error(), "\n", "; "))
		}
	}
	for i, d := range s.devices {
		// Where the site cannot be planned, the row's settings can still be checked.
		dropIn := bootstrap.DropIn{Role: sdk.ControlPlane, Cluster: sdk.ClusterConfig{Engine: p.common.Engine}}
		if dropIns != nil {
			dropIn = dropIns[i]
		}
		file := p.folder.path(d.file())
		device, err := p.finish(ctx, s, d, file, dropIn)
		if err != nil {
			p.blame(d, file, err)
		} else if dropIns != nil {
			p.checkDevice(s, i, device)
		}
	}
}

func (p *provisioner) finish(
	ctx context.Context, s *fleetSite, d *device, file string, dropIn bootstrap.DropIn,
) (_ *config.Config, err error) {
	if d.content, err = d.marshal(dropIn, nil); err == nil && len(p.provisioned) > 0 {
		var provided pluginValues
		if provided, err = p.provision(s, d, file); err == nil {
			d.content, err = d.marshal(dropIn, provided)
		}
	}
	if err == nil && len(p.common.keys) > 0 {
		d.content, err = media.File{Source: file, Content: d.content}.Sign(p.common.keys...)
	}
	if err != nil {
		return nil, err
	}
	return p.checker.Check(ctx, file, d.content)
}

// marshal lays the row's settings, and what its plugins have asked for, over a drop-in.
func (d *device) marshal(dropIn bootstrap.DropIn, provided pluginValues) ([]byte, error) {
	plain, err := dropIn.Marshal()
	if err != nil {
		return nil, err
	}
	parsed, err := tomlfile.Parse(d.file(), plain)
	if err != nil {
		return nil, err
	}
	table := sdk.Object(parsed.Table)
	if dropIn.Cluster.Endpoint == "" {
		delete(table.Object("cluster"), "endpoint")
	}
	if reflect.ValueOf(dropIn.Site).IsZero() { // the engine need not have such a table
		delete(table, "plugins")
	}
	for _, s := range d.settings {
		if s.value != nil {
			table.Set(s.value, s.key.Path...)
		}
	}
	for plugin, keys := range provided {
		for key, value := range keys {
			table.Set(value, "plugins", plugin, key)
		}
	}
	comment, _, _ := bytes.Cut(plain, []byte("\n"))
	content := bytes.NewBufferString(string(comment) + "\n" +
		"# It is made from a spreadsheet. Change that, since the next run writes this file again.\n\n")
	encoder := toml.NewEncoder(content)
	encoder.Indent = ""
	err = encoder.Encode(parsed.Table)
	return content.Bytes(), err
}

// checkDevice finds the mistakes that show only beside the device's whole config and its site's other rows.
func (p *provisioner) checkDevice(s *fleetSite, rank int, device *config.Config) {
	d := s.devices[rank]
	for i, c := range p.columns {
		if c.awaited && d.Role == sdk.ControlPlane && s.setting(c.key.String()) == nil {
			p.fail(s.devices[0].row[i], "the add-on has no default for this value, and would wait for it; fill it in")
		}
	}
	for _, a := range d.addresses() {
		alone := sitePlan{Plan: s.plan, board: device}
		alone.Nodes = slices.Clone(alone.Nodes)
		for i := range alone.Nodes {
			alone.Nodes[i].Address = netip.Addr{}
		}
		alone.Nodes[rank].Address = a.Addr
		if err := alone.checkAddresses(); err != nil {
			p.fail(a.cell, "%v", err)
		}
	}
}
