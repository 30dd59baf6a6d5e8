package site

import (
	"cmp"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"keelson.dev/keelson/image/internal/sheet"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// fleetSite is the rows that name one site.
type fleetSite struct {
	name    string
	devices []*device
	// plan has a node for each device, in the same order.
	plan bootstrap.Plan
	// earlier is nil for a new site.
	earlier *earlierSite
	// credentials are by node. They include those of earlier runs.
	credentials map[string]pluginValues
}

// groupBySite leaves a row whose site is bad on its own.
func groupBySite(devices []*device) (sites []*fleetSite) {
	byName := map[string]*fleetSite{}
	for _, d := range devices {
		if byName[d.site] == nil || d.site == "" {
			byName[d.site] = &fleetSite{name: d.site, credentials: map[string]pluginValues{}}
			sites = append(sites, byName[d.site])
		}
		byName[d.site].devices = append(byName[d.site].devices, d)
	}
	return sites
}

func (d *device) setting(key string) *setting {
	if at := slices.IndexFunc(d.settings, func(s setting) bool { return s.key.String() == key }); at >= 0 {
		return &d.settings[at]
	}
	return nil
}

// setting returns the first that a row has for a key, or nil.
func (s *fleetSite) setting(key string) *setting {
	for _, d := range s.devices {
		if found := d.setting(key); found != nil {
			return found
		}
	}
	return nil
}

// shareSettings lets one row give what a site's nodes must agree on.
func (p *provisioner) shareSettings(s *fleetSite) {
	for _, c := range p.columns {
		first := s.setting(c.key.String())
		if !c.siteWide || first == nil {
			continue
		}
		for _, d := range s.devices {
			switch own := d.setting(c.key.String()); {
			case own == nil && c.key.Secret && d.Role == sdk.Worker: // it applies no add-on
			case own == nil:
				d.settings = append(d.settings, *first)
			case own.value != nil && first.value != nil && !reflect.DeepEqual(own.value, first.value):
				p.fail(own.cell, "cell %s has another value, and a site's nodes must agree; make them the same, "+
					"or fill in only one", first.cell.Name())
			}
		}
	}
}

// nameNodes gives a lone device its defaults, and says whether every row has a name of its own and a role.
func (p *provisioner) nameNodes(s *fleetSite) bool {
	complete := true
	for i, d := range s.devices {
		if len(s.devices) == 1 {
			d.Name, d.Role = cmp.Or(d.Name, s.name), cmp.Or(d.Role, sdk.ControlPlane)
		}
		twin := slices.IndexFunc(s.devices[:i], func(other *device) bool { return other.Name == d.Name })
		switch {
		case d.unplanned:
		case d.Name == "":
			p.fail(d.cell(nodeColumn), "the site %s has several rows, so each needs a name in the column node", s.name)
		case d.Role == "":
			p.fail(d.cell(roleColumn), "the site %s has several rows, so each needs a role: control-plane, "+
				"witness or worker", s.name)
		case twin >= 0:
			p.fail(d.cell(nodeColumn), "row %d has the same site and node; rename one", s.devices[twin].row[0].Row)
		default:
			continue
		}
		complete = false
	}
	return p.checkOwnAddresses(s) && complete
}

// address is one of a node's own.
type address struct {
	netip.Addr
	cell sheet.Cell
}

// addresses returns that of the column address, and the network plugin's static ones.
func (d *device) addresses() (all []address) {
	if d.Address.IsValid() {
		all = append(all, address{d.Address, d.cell(addressColumn)})
	}
	for _, s := range d.settings {
		if key := s.key.String(); strings.HasPrefix(key, "plugins.network.") && strings.HasSuffix(key, ".addresses") {
			elements, _ := s.value.([]any)
			for _, element := range elements {
				if prefix, err := netip.ParsePrefix(fmt.Sprint(element)); err == nil { // the plugin refuses any other
					all = append(all, address{prefix.Addr(), s.cell})
				}
			}
		}
	}
	return all
}

func (p *provisioner) checkOwnAddresses(s *fleetSite) (distinct bool) {
	first, before := map[netip.Addr]sheet.Cell{}, len(p.mistakes)
	for _, d := range s.devices {
		for _, a := range d.addresses() {
			if other, taken := first[a.Addr]; !taken {
				first[a.Addr] = a.cell
			} else if other.Row != a.cell.Row {
				p.fail(a.cell, "%s is also in cell %s; each node of a site needs its own", a.Addr, other.Name())
			}
		}
	}
	return len(p.mistakes) == before
}
