package site

import (
	"encoding/json"
	"fmt"
	"strings"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/settings"
)

// pluginValues are by plugin and key.
type pluginValues map[string]map[string]string

// fleetName is a device's name on servers. No two are alike, since the names of sites and nodes have no dot.
func fleetName(site, node string) string {
	if node == site {
		return site
	}
	return site + "." + node
}

// askedSiteWide says whether a key is, or is inside, one that its plugin wants the same on all devices of a site.
func (p *provisioner) askedSiteWide(key config.Key) bool {
	return len(key.Path) > 2 && key.Path[0] == "plugins" &&
		p.provisioned[key.Path[1]][key.Path[2]] == settings.ProvisionSiteWide
}

// provision returns what those plugins ask for that a device's board and row turn on.
func (p *provisioner) provision(s *fleetSite, d *device, file string) (pluginValues, error) {
	device, err := p.checker.Read(file, d.content)
	if err != nil || s.name == "" || d.Name == "" { // a row with no name has been reported
		return nil, err
	}
	if s.credentials[d.Name], err = readCredentials(p.folder.path(s.name), d.Name); err != nil {
		return nil, err
	}
	provided := pluginValues{}
	for plugin := range p.provisioned {
		if !device.Plugins[plugin].Enabled {
			continue
		}
		var given sdk.Object
		table, _ := device.Table(plugin, nil) // without a schema it cannot fail
		_ = json.Unmarshal(table, &given)     // and it is JSON
		if provided[plugin], err = p.provide(s, d.Name, plugin, given); err != nil {
			return nil, err
		}
	}
	return provided, nil
}

// provide leaves out each key that the board or the row gives, itself or as a file.
func (p *provisioner) provide(s *fleetSite, node, plugin string, given sdk.Object) (_ map[string]string, err error) {
	keys, values := p.provisioned[plugin], map[string]string{}
	for key, provision := range keys {
		switch {
		case given.String(key) != "", given.String(key+"_file") != "":
		case provision == settings.ProvisionSite:
			values[key] = s.name
		case provision == settings.ProvisionDevice:
			values[key] = fleetName(s.name, node)
		case provision == settings.ProvisionSSHKey && namedBy(keys, given) != "":
			return nil, fmt.Errorf("plugins.%s.%s: no %s is made for a name of yours, and the device could not log in; "+
				"leave the name out, or give both", plugin, namedBy(keys, given), key)
		case provision.IsSecret() && takesOwnCredential(keys, given):
			if values[key], err = s.credentials[node].credential(plugin, key, provision); err != nil {
				return nil, err
			}
		}
	}
	return values, nil
}

// takesOwnCredential is false for an account that the user has made, and for a server that anyone could listen to.
func takesOwnCredential(keys map[string]settings.Provision, given sdk.Object) bool {
	return namedBy(keys, given) == "" &&
		!strings.HasPrefix(strings.ToLower(strings.TrimSpace(given.String("url"))), "http://")
}

// namedBy returns the key, if any, by which the user has named the device's account.
func namedBy(keys map[string]settings.Provision, given sdk.Object) string {
	for key, provision := range keys {
		if provision == settings.ProvisionDevice && given.String(key) != "" {
			return key
		}
	}
	return ""
}
