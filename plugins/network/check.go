package network

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"keelson.dev/keelson/plugins/internal/backuplinks"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/fileset"
)

// check only warns of a link that is down, since a node has to boot without its cable.
func (n network) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	if err := errors.Join(host.Watch.Network(ctx), host.Watch.Paths(ctx, dhcpcdPIDFile)); err != nil {
		return sdk.Status{}, err
	}
	cards := findCards(host)
	l := n.config.layOver(cards)
	if status, err := l.checkInEffect(ctx, host); !status.Ready {
		return status, err
	}
	interfaces, err := n.kernel.interfaces()
	if err != nil {
		return sdk.Status{}, err
	}
	inUse := backupInUse(interfaces, l.backups)
	status := sdk.Ready().WithOutput(outputMetered, strconv.FormatBool(inUse != ""))
	if inUse != "" {
		status = status.WithWarning("traffic leaves by the backup link %s, which is metered", inUse)
	}
	for _, link := range l.links {
		if trouble := l.trouble(link, interfaces); trouble != "" && !link.unlisted {
			status = status.WithWarning("%s is not up, because %s", link, trouble)
		}
	}
	modem := modemInterfaces(cards)
	connected := func(i iface) bool { return modem.Match(i.name) && len(i.addresses) > 0 }
	if l.Mobile != nil && !slices.ContainsFunc(interfaces, connected) {
		status = status.WithWarning(`the mobile link is not up: "mmcli --modem any" shows the modem, its SIM and its signal`)
	}
	return status, nil
}

func (l layout) checkInEffect(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	if status, err := fileset.Check(ctx, host, l.files()); !status.Ready {
		return status, err
	}
	inEffect, err := store.ReadJSON[fingerprints](ctx, host, inEffectFile)
	if err != nil {
		return sdk.Status{}, err
	}
	manager, err := host.Services.Status(ctx, service)
	switch {
	case err != nil:
		return sdk.Status{}, err
	case !manager.Running:
		return sdk.Drifted("service %s is %s", service, manager.State), nil
	case !maps.Equal(inEffect, l.fingerprints()):
		return sdk.Drifted("NetworkManager has yet to load the links' profiles"), nil
	case dhcpcdRuns(host):
		return sdk.Drifted("dhcpcd runs beside NetworkManager"), nil
	}
	return sdk.Ready(), nil
}

// trouble says why a link is not up, or is empty.
func (l layout) trouble(link link, interfaces []iface) string {
	const seeLog = ": see the log of service " + service
	if obstacle := l.obstacle(l.links, link); obstacle != "" {
		return obstacle
	}
	at := slices.IndexFunc(interfaces, func(i iface) bool { return i.name == link.iface() })
	if at < 0 {
		return "NetworkManager has not made it" + seeLog
	}
	now := interfaces[at]
	controller, isPort := l.links.controller(link)
	missing := slices.IndexFunc(link.Addresses, func(a address) bool { return !slices.Contains(now.addresses, a.Prefix) })
	switch {
	case !now.running && link.kind == wifiKind:
		return fmt.Sprintf("%s has not joined %q: check that name, the password and the signal",
			now.name, l.WiFi[link.name].SSID)
	case !now.running && (link.needsCard() || len(link.below) > 0):
		return now.name + " has no carrier: check the cable"
	case isPort && !now.isPort:
		return fmt.Sprintf("%s has not joined %s%s", now.name, controller.name, seeLog)
	case missing >= 0:
		return fmt.Sprintf("%s lacks %s, which another machine may have%s", now.name, link.Addresses[missing], seeLog)
	case !isPort && len(now.addresses) == 0 && (link.automatic(ipv4) || link.automatic(ipv6)):
		return "no DHCP server has given " + now.name + " an address"
	}
	return ""
}

// backupInUse names the backup link that has the best default route of either family, or is empty.
func backupInUse(interfaces []iface, backups backuplinks.Patterns) string {
	for _, f := range []family{ipv4, ipv6} {
		best, lowest := "", 0
		for _, i := range interfaces {
			for _, route := range i.defaults {
				if route.family == f && (best == "" || route.metric < lowest) {
					best, lowest = i.name, route.metric
				}
			}
		}
		if backups.Match(best) {
			return best
		}
	}
	return ""
}
