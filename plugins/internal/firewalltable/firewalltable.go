// Package firewalltable names the firewall's nftables table, and removes it once the firewall is off. The host makes
// no last call to a plugin that is turned off, so the node plugin does that.
package firewalltable

import (
	"context"
	"errors"
	"io/fs"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

const (
	// Name is the table's name, in the family inet.
	Name = "keelson-firewall"
	// RecordFile is there from before the table is made until after it is deleted.
	RecordFile = sdk.RunDir + "/firewall.json"

	cleanupName = "node-leftover-rules"
)

type claim struct {
	Firewall bool `json:"firewall"`
}

// Claim keeps [CleanupComponent] from removing the table.
func Claim() sdk.Contribution { return sdk.Contribute(cleanupName, claim{Firewall: true}) }

// CleanupComponent removes the table when no component claims it.
func CleanupComponent() sdk.Component { return plan.Planner(planCleanup).BestEffort(cleanupName) }

func planCleanup(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	if claimed, err := sdk.Contributed[claim](ctx, host, cleanupName); claimed.Firewall || err != nil {
		return plan.Done(), err
	}
	if _, err := host.ReadFile(ctx, RecordFile); errors.Is(err, fs.ErrNotExist) {
		return plan.Done(), nil
	}
	return plan.Fix(func() error { return Remove(ctx, host) }, "the firewall is off, but its rules are still there"), nil
}

// Remove deletes the table and then [RecordFile].
func Remove(ctx context.Context, host *sdk.Host) error {
	if err := Delete(ctx, host); err != nil {
		return err
	}
	return durable.Remove(host.Path(RecordFile))
}

// Delete deletes the table, if nft can see one.
func Delete(ctx context.Context, host *sdk.Host) error {
	if listing, err := List(ctx, host); listing == nil {
		return err
	}
	_, err := host.Programs.Run(ctx, sdk.Program{Name: "nft", Args: []string{"delete", "table", "inet", Name}})
	return err
}

// List returns the table without what traffic changes: counters, and the elements of named sets.
// It returns nil if there is no table, or no nft.
func List(ctx context.Context, host *sdk.Host) ([]byte, error) {
	list := sdk.Program{Name: "nft", Args: []string{"--stateless", "--terse", "list", "table", "inet", Name}}
	listing, err := host.Programs.Query(ctx, list)
	if _, absent := errors.AsType[*sdk.ExitError](err); absent || errors.Is(err, sdk.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return listing, nil
}
