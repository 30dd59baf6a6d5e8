package firewall

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/firewalltable"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

// recheckPeriod finds rules that someone has flushed, which the host cannot watch. It is long enough for the
// plugin's process to end in between.
const recheckPeriod = 2 * time.Minute

// record is what the last Apply in this boot has done.
type record struct {
	// Script is the fingerprint of what nft was given, and Listing that of the table that came of it.
	Script  string `json:"script,omitempty"`
	Listing string `json:"listing,omitempty"`
	// Refusal, if set, says why there is no table.
	Refusal     string `json:"refusal,omitempty"`
	LeftOpen    string `json:"leftOpen,omitempty"`
	ForeignPods bool   `json:"foreignPods,omitempty"`
	// Workloads keep their ports if Keelson restarts while the API is down.
	Workloads []opening `json:"workloads,omitempty"`
}

func readRecord(ctx context.Context, host *sdk.Host) record {
	last, _ := store.ReadJSON[record](ctx, host, firewalltable.RecordFile) // without one the table is made again
	return last
}

func (r record) save(host *sdk.Host) error { return store.WriteJSON(host, firewalltable.RecordFile, r) }

func (r record) isInForce(ctx context.Context, host *sdk.Host) (bool, error) {
	listing, err := firewalltable.List(ctx, host)
	return listing != nil && sdk.Fingerprint(listing) == r.Listing, err
}

func (f firewall) apply(ctx context.Context, host *sdk.Host) error {
	originErr := rememberOrigin(ctx, host) // a full disk must not keep the rules away
	last := readRecord(ctx, host)
	p, err := f.gather(ctx, host, last)
	if err != nil {
		return err
	}
	if err := install(ctx, host, p, last); err != nil {
		return err
	}
	return errors.Join(originErr, p.nodes.remember(ctx, host))
}

func install(ctx context.Context, host *sdk.Host, p policy, last record) error {
	script := p.script()
	next := record{Script: sdk.Fingerprint(script), LeftOpen: p.leftOpen, ForeignPods: p.foreignPods, Workloads: p.workloads}
	if next.Script == last.Script && last.Listing != "" {
		if inForce, err := last.isInForce(ctx, host); err != nil {
			return err
		} else if inForce {
			next.Listing = last.Listing
			return next.save(host)
		}
	}
	if last.Script == "" {
		if err := next.save(host); err != nil {
			return err
		}
	}
	_, err := host.Programs.Run(ctx, sdk.Program{Name: "nft", Args: []string{"--file", "-"}, Input: script})
	if next.Refusal = refusal(err); next.Refusal != "" {
		// Rules that can no longer follow the site would shut its nodes out one day.
		return errors.Join(firewalltable.Delete(ctx, host), next.save(host))
	} else if err != nil {
		return err
	}
	listing, err := firewalltable.List(ctx, host)
	if err != nil {
		return err
	}
	next.Listing = sdk.Fingerprint(listing)
	return next.save(host)
}

// refusal says why nft cannot install the rules, and is empty for any other error.
func refusal(err error) string {
	if errors.Is(err, sdk.ErrNotFound) {
		return "the image has no nft; add the package nftables"
	}
	exit, refused := errors.AsType[*sdk.ExitError](err)
	if !refused {
		return ""
	}
	// The lines that follow quote the rule, which may have the knock's code in it.
	_, said, _ := strings.Cut(exit.Stderr, "Error: ")
	said, _, _ = strings.Cut(said, "\n")
	if said == "" {
		said = fmt.Sprint("exit status ", exit.Code)
	}
	return fmt.Sprintf(`nft refuses the rules (%s); give the kernel the options that "keelson doctor" lists`, said)
}

func (f firewall) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	last := readRecord(ctx, host)
	if last.Refusal != "" {
		return f.checkRefused(ctx, host, last)
	}
	inForce, err := last.isInForce(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	} else if !inForce {
		return sdk.Drifted("the nftables table %s is gone, or has been changed", firewalltable.Name), nil
	}
	if foreign, err := hasForeignPods(ctx, host); err != nil {
		return sdk.Status{}, err
	} else if f.cluster.Engine != "" && foreign != last.ForeignPods {
		return sdk.Drifted("the node has another pod network"), nil
	}
	status := sdk.Ready().WithRecheck(recheckPeriod)
	if last.LeftOpen != "" {
		status = status.WithWarning("UNDECLARED PORTS ARE OPEN, since %s", last.LeftOpen)
	}
	return status, nil
}

// checkRefused asks again, since a module may have come, or memory may have been short.
func (f firewall) checkRefused(ctx context.Context, host *sdk.Host, last record) (sdk.Status, error) {
	p, err := f.gather(ctx, host, last)
	if err != nil {
		return sdk.Status{}, err
	}
	_, err = host.Programs.Query(ctx, sdk.Program{Name: "nft", Args: []string{"--check", "--file", "-"}, Input: p.script()})
	if why := refusal(err); why != "" {
		return sdk.Ready().WithRecheck(recheckPeriod).WithWarning("THERE IS NO FIREWALL: %s", why), nil
	}
	return sdk.Drifted("nft now takes the rules"), err
}
