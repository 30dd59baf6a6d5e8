package site

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"keelson.dev/keelson/image/internal/sheet"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// plan returns a drop-in for each device, with the keys that the site already has, if any.
func (p *provisioner) plan(s *fleetSite) (_ []bootstrap.DropIn, err error) {
	s.plan = p.common.Plan
	if given := s.setting(endpointKey); given != nil {
		// A bad cell has been reported, and any text serves to go on with.
		s.plan.Endpoint, _ = cmp.Or(given.value, any("endpoint.invalid:6443")).(string)
	}
	for _, d := range s.devices {
		node := d.PlannedNode
		if own := d.addresses(); len(own) == 1 {
			node.Address = own[0].Addr
		}
		s.plan.Nodes = append(s.plan.Nodes, node)
	}
	dir := p.folder.path(s.name)
	if s.earlier, err = readEarlier(dir); err != nil {
		return nil, err
	}
	p.checkLostZeros(s)
	if !p.takesKeys() && s.earlier != nil && s.earlier.keys.Given() {
		return nil, fmt.Errorf("the drop-ins in %s have a cluster's keys, which this board has no use for; "+
			"name another folder", dir)
	} else if !p.takesKeys() {
		return p.planWithoutKeys(s)
	}
	if err := (sitePlan{Plan: s.plan}).checkQuorum(); err != nil {
		return nil, errors.New(strings.Replace(err.Error(), "NAME=", "", 1))
	}
	switch {
	case !slices.ContainsFunc(s.plan.Nodes, isControlPlane):
		return nil, errors.New("the site needs a row with the role control-plane; is its name spelt the same in each?")
	case s.plan.Endpoint == "" && (len(s.devices) > 1 || p.needsKeys(s)):
		return nil, errors.New("the site needs an endpoint, the HOST:PORT at which its nodes reach the API; " +
			"give it in the column endpoint")
	case s.plan.Endpoint == "" && s.earlier == nil:
		return p.planWithoutKeys(s)
	case s.earlier == nil:
		return s.plan.DropIns(p.now)
	}
	if err := s.earlier.checkPlan(s.plan.Nodes); err != nil {
		return nil, fmt.Errorf("%w. %s", err, startOver(dir))
	} else if !s.earlier.keys.Given() {
		return p.planWithoutKeys(s)
	}
	return p.planWithEarlierKeys(s)
}

// takesKeys says whether the board's engine makes a cluster from a site's keys.
func (p *provisioner) takesKeys() bool {
	_, err := p.checker.Keys().Find([]string{"plugins", p.common.Engine, "site", "ca"})
	return err == nil
}

// needsKeys says whether even a lone device could not do with keys of its own.
func (p *provisioner) needsKeys(s *fleetSite) bool {
	var engine sdk.Object
	table, _ := p.common.board.Table(p.common.Engine, nil) // without a schema it cannot fail
	_ = json.Unmarshal(table, &engine)                     // and it is JSON
	return engine.Bool("site", "required") || (s.earlier != nil && s.earlier.keys.Given())
}

// planWithoutKeys is for a device that makes its own. Only it can let others join, so they wait for its invitation.
func (p *provisioner) planWithoutKeys(s *fleetSite) (dropIns []bootstrap.DropIn, _ error) {
	if len(s.devices) > 1 && !p.takesKeys() && p.common.Engine != "" {
		return nil, fmt.Errorf("the engine %s runs on one node, so give each row a site of its own", p.common.Engine)
	}
	for _, d := range s.devices {
		dropIn := bootstrap.DropIn{
			Name: d.Name, Role: d.Role, Cluster: sdk.ClusterConfig{Engine: s.plan.Engine, Endpoint: s.plan.Endpoint},
		}
		dropIn.Site.Required = p.takesKeys() && s.earlier != nil && d.Name != s.earlier.founder
		if dropIn.Site.Required && !p.folder.has(d.file()) {
			p.note("%s also needs an invitation from %s, which began alone and makes its own keys: "+
				"run `keelson cluster invite --role %s` there. %s.",
				d.file(), s.earlier.founder, d.Role, startOver(p.folder.path(s.name)))
		}
		dropIns = append(dropIns, dropIn)
	}
	return dropIns, nil
}

func (p *provisioner) planWithEarlierKeys(s *fleetSite) ([]bootstrap.DropIn, error) {
	dropIns, err := s.plan.DropIns(p.now)
	for i, d := range dropIns {
		table, keys := &dropIns[i].Site, s.earlier.keys
		table.CA, table.Token, table.Founder = keys.CA, keys.Token, d.Name == s.earlier.founder
		old, existed := s.earlier.nodes[d.Name]
		if len(old.Peers) == len(table.Peers) &&
			!slices.ContainsFunc(table.Peers, func(a netip.Addr) bool { return !slices.Contains(old.Peers, a) }) {
			table.Peers = old.Peers // sorting the rows changes no file
		}
		if d.Role != sdk.Worker {
			table.Authorities = keys.Authorities
		} else if !existed {
			p.note("%s works for 30 days from its site's first power-on. After that, the worker also needs an "+
				"invitation: run `keelson cluster invite --role worker` on a control plane.", s.devices[i].file())
		}
	}
	return dropIns, err
}

// checkLostZeros finds what a spreadsheet has made of 007 since the last run. A site would get new keys by it.
func (p *provisioner) checkLostZeros(s *fleetSite) {
	check := func(cell sheet.Cell, was, now string) {
		if !cell.Literal && was != now && digits.MatchString(now) && strings.TrimLeft(was, "0") == now {
			p.fail(cell, "this was %s, and the spreadsheet seems to have dropped the zeros; %s", was, sheet.RetypeAdvice)
		}
	}
	if s.earlier == nil {
		for _, entry := range p.folder.entries {
			check(s.devices[0].cell(siteColumn), entry.Name(), s.name)
		}
	}
	for _, d := range s.devices {
		check(d.cell(serialColumn), p.folder.index.find(d.file()).Serial, d.serial)
	}
}
