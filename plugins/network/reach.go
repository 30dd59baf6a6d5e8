package network

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"

	"keelson.dev/keelson/plugins/internal/backuplinks"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/retry"
)

// machine is one that answers on a link of the device.
type machine struct {
	// Address and MAC are empty for the far end of a modem's link.
	Address netip.Addr `json:"address"`
	MAC     string     `json:"mac"`
	// Pings says that it also answers a ping, and so has a route back.
	Pings bool `json:"pings"`
	// Gateway says that a default route leads to it, and Backup that it is on a backup link.
	Gateway bool `json:"gateway"`
	Backup  bool `json:"backup"`
}

// reach is who answers, the gateways first.
type reach []machine

// standsInFor says whether the machine is as good a way to the device as an earlier one was.
func (m machine) standsInFor(old machine) bool {
	if old.Backup {
		return m.Gateway
	}
	return !m.Backup && familyOf(m.Address) == familyOf(old.Address) && (m.Gateway || !old.Gateway)
}

// loss says what the device reached before and no longer does, or is empty.
func (now reach) loss(before reach) string {
	// One that has stopped answering pings hears the device, but sends its replies elsewhere.
	now = slices.DeleteFunc(slices.Clone(now), func(m machine) bool {
		pinged := func(old machine) bool { return old.Address == m.Address && old.Pings }
		return !m.Pings && slices.ContainsFunc(before, pinged)
	})
	for _, old := range before {
		switch {
		case slices.ContainsFunc(now, func(m machine) bool { return m.standsInFor(old) }):
		case old.Backup:
			return "a gateway, as the backup link's did"
		case old.Gateway:
			return fmt.Sprintf("a gateway, as %s did", old.Address)
		default:
			return fmt.Sprintf("a machine on the LAN, as %s did", old.Address)
		}
	}
	return ""
}

func (now reach) sharesAMachine(before reach) bool {
	return slices.ContainsFunc(now, func(m machine) bool {
		return slices.ContainsFunc(before, func(old machine) bool { return old.MAC == m.MAC && old.Backup == m.Backup })
	})
}

// look asks the device's neighbours once, and those that it knew before.
func (n network) look(ctx context.Context, host *sdk.Host, known reach) (reach, error) {
	q := question{uplinks: findUplinks(host), backups: backuplinks.Read(host)}
	// The other family comes and goes with the LAN's router, and nothing here depends on it.
	for _, subnet := range n.cluster.PodSubnets() {
		q.families = append(q.families, familyOf(subnet.Addr()))
	}
	for _, m := range known {
		q.also = append(q.also, m.Address)
	}
	if endpoint, err := netip.ParseAddrPort(n.cluster.Endpoint); err == nil {
		q.also = append(q.also, endpoint.Addr())
	}
	if len(q.uplinks) == 0 {
		return nil, nil
	}
	return n.kernel.reach(ctx, q)
}

// survey finds what the device reaches before a change. Its links may still be coming up, so it takes its time
// unless a gateway answers, or as many as it knew.
func (n network) survey(ctx context.Context, host *sdk.Host, known reach) (reach, error) {
	const waitingFor = "a gateway to answer, before the network is changed"
	for began := time.Now(); ; {
		now, err := n.look(ctx, host, known)
		found := slices.ContainsFunc(now, func(m machine) bool { return m.Gateway && !m.Backup }) ||
			(len(known) > 0 && now.loss(known) == "")
		if err != nil || found || time.Since(began) >= n.config.UndoAfter/2 {
			return now, err
		}
		if err := errors.Join(host.Progress.Report(ctx, waitingFor, ""), retry.Sleep(ctx, n.pause)); err != nil {
			return nil, err
		}
	}
}

// await waits until the device reaches as much as before, or else says what it does not. That has to hold for
// two looks in a row, since NetworkManager may not have acted before the first.
func (n network) await(
	ctx context.Context, host *sdk.Host, before reach, stage string,
) (now reach, failure string, err error) {
	for began, held := time.Now(), false; len(before) > 0; {
		if err := retry.Sleep(ctx, n.pause); err != nil {
			return nil, "", err
		}
		if now, err = n.look(ctx, host, before); errors.Is(err, netlink.ErrDumpInterrupted) {
			continue // a link changed while the kernel listed them, which says nothing against the table
		} else if err != nil {
			return nil, "", err
		}
		loss := now.loss(before)
		switch {
		case loss == "" && held:
			return now, "", nil
		case loss != "" && time.Since(began) >= n.config.UndoAfter:
			return now, fmt.Sprintf("it cut the device off: for %s there was no answer from %s", n.config.UndoAfter, loss), nil
		case loss != "":
			if err := host.Progress.Report(ctx, "an answer from "+loss+" before the change", stage); err != nil {
				return nil, "", err
			}
		}
		held = loss == ""
	}
	return nil, "", nil
}
