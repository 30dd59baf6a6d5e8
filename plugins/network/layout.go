package network

import (
	"fmt"
	"path"
	"slices"

	"keelson.dev/keelson/plugins/internal/backuplinks"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/fileset"
)

// All that NetworkManager reads is in memory, so every boot begins with nothing in effect.
const (
	runDir            = sdk.RunDir + "/network"
	managerConfigFile = runDir + "/NetworkManager.conf"
	profilesDir       = runDir + "/profiles"
	profileSuffix     = ".nmconnection"
	bridgeRulesFile   = runDir + "/bridges.nft"
	// managerStateDir has its leases.
	managerStateDir = "/var/lib/NetworkManager"
)

// layout is a config laid over the cards that the device has now.
type layout struct {
	config
	links    links
	profiles []profile
	backups  backuplinks.Patterns
}

func (c config) layOver(cards []card) layout {
	l := layout{config: c, links: c.links().withCards(cards)}
	for _, link := range l.links {
		if c.obstacle(l.links, link) != "" {
			continue
		}
		l.profiles = append(l.profiles, c.profile(l.links, link))
		if link.Backup {
			l.backups = append(l.backups, link.iface())
		}
	}
	if c.Mobile != nil {
		l.profiles, l.backups = append(l.profiles, c.Mobile.profile()), append(l.backups, modemInterfaces(cards)...)
	}
	return l
}

// modemInterfaces includes those that a modem makes only once it connects.
func modemInterfaces(cards []card) backuplinks.Patterns {
	patterns := backuplinks.Patterns{"ww*", "ppp*", "qmapmux*", "mbimmux*"}
	for _, c := range cards {
		if c.kind == modemKind && !patterns.Match(c.name) {
			patterns = append(patterns, c.name)
		}
	}
	return patterns
}

func (p profile) path() string { return path.Join(profilesDir, p.id+profileSuffix) }

// files has the backup links first, so that the node knows of one before it comes up.
func (l layout) files() []fileset.File {
	files := []fileset.File{
		{Path: backuplinks.File, Content: l.backups.Bytes()},
		{Path: managerConfigFile, Content: l.managerConfig()},
		{Path: bridgeRulesFile, Content: l.bridgeRules()},
	}
	for _, p := range l.profiles {
		files = append(files, fileset.File{Path: p.path(), Content: p.content})
	}
	return files
}

// managerConfig keeps NetworkManager off every interface that has no profile: lo, and those of pods and their network.
func (l layout) managerConfig() []byte {
	unmanaged := []string{"*"}
	for _, p := range l.profiles {
		if p.iface != "" {
			unmanaged = append(unmanaged, "except:interface-name:="+p.iface)
		} else {
			unmanaged = append(unmanaged, "except:type:gsm")
		}
	}
	return fmt.Appendf(nil, managerConfig, profilesDir, list(unmanaged), l.CheckURL)
}

const managerConfig = `# Written by Keelson, which undoes any edit.
[main]
plugins=keyfile
no-auto-default=*
hostname-mode=none
auth-polkit=root-only
firewall-backend=none
dns=default
systemd-resolved=false
rc-manager=unmanaged

[keyfile]
path=%s
unmanaged-devices=%s

[device]
keep-configuration=no
wifi.scan-rand-mac-address=no

[connectivity]
uri=%s
response=
interval=60

[logging]
level=WARN
audit=false
`

// bridgeRules leaves frames that only pass through a bridge untracked. br_netfilter shows them to the rules of
// kube-proxy and the pod network, which would translate them or drop them as invalid.
func (l layout) bridgeRules() (rules []byte) {
	for _, link := range l.links {
		if mac := l.links.mac(link); link.kind == bridgeKind && mac != "" {
			rules = fmt.Appendf(rules, "\t\tiifname %q meta pkttype host ether daddr != %s notrack\n", link.name, mac)
		}
	}
	if len(rules) == 0 {
		return nil
	}
	const head = "table inet keelson-network {\n\tchain passing {\n\t\ttype filter hook prerouting priority -300\n"
	return slices.Concat([]byte(head), rules, []byte("\t}\n}\n"))
}
