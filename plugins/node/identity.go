package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"keelson.dev/keelson/sdk"
)

const nameKey = "name"

// keptName is the name that the node took at its first boot.
type keptName struct {
	Name string `json:"name"`
	// Template is node.name as it was then.
	Template string `json:"template"`
}

// identity gives the node its name, and publishes that with its address.
type identity struct {
	addresses *addresses
	// secondary is nil unless the cluster is dual-stack.
	secondary            *addresses
	template, serialFile string
	// published is what the Check has published since the last Apply, or nil.
	published *atomic.Pointer[string]
}

func (i identity) component() sdk.Component {
	needs := []string{clockName, diskName, addressName}
	if i.secondary != nil {
		needs = append(needs, i.secondary.name)
	}
	return sdk.Component{
		Name:     "node-identity",
		Provides: []string{sdk.Identity},
		Needs:    needs,
		Stall:    longStall,
		Apply:    i.applyRestored,
		Check:    i.checkRestored,
	}
}

func readKeptName(ctx context.Context, host *sdk.Host) (keptName, error) {
	var kept keptName
	data, err := host.State.Get(ctx, nameKey)
	if err != nil {
		return kept, err
	}
	if json.Unmarshal(data, &kept) != nil || kept.Name == "" {
		// Deriving it again gives the same name, unless the device was renamed.
		return kept, fmt.Errorf("the kept name is damaged: %w", sdk.ErrNotFound)
	}
	return kept, nil
}

func (i identity) apply(ctx context.Context, host *sdk.Host) error {
	i.published.Store(nil)
	if _, err := readKeptName(ctx, host); !errors.Is(err, sdk.ErrNotFound) {
		return err
	}
	name, err := i.deriveName(host)
	if _, pending := errors.AsType[awaited](err); pending {
		return nil
	} else if err != nil {
		return err
	}
	data, err := json.Marshal(keptName{Name: name, Template: i.template})
	if err != nil {
		return err
	}
	host.Log.Info("named the node", "name", name)
	return host.State.Put(ctx, nameKey, data)
}

func (i identity) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	at, err := i.addresses.current(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	kept, err := readKeptName(ctx, host)
	switch {
	case errors.Is(err, sdk.ErrNotFound):
		return i.checkUnnamed(host)
	case err != nil:
		return sdk.Status{}, err
	case !at.Address.IsValid():
		return i.addresses.waiting(), nil
	}
	status := sdk.Ready().
		WithOutput(sdk.OutputNodeName, kept.Name).
		WithOutput(sdk.OutputNodeAddress, at.Address.String()).
		WithOutput(sdk.OutputNodeInterface, at.Interface)
	all := sdk.Addresses{at.Address}
	if i.secondary != nil {
		other, err := i.secondary.current(ctx, host)
		if err != nil || !other.Address.IsValid() {
			return i.secondary.waiting(), err
		}
		all, status = append(all, other.Address), status.WithOutput(sdk.OutputNodeSecondaryAddress, other.Address.String())
	}
	// A new address goes through an Apply, which waits for what comes before the identity. So Kubernetes does not
	// move to an address that the network plugin is still trying out.
	now := all.String()
	if !i.published.CompareAndSwap(nil, &now) && *i.published.Load() != now {
		return sdk.Drifted("the node's address is now %s", now), nil
	}
	if kept.Template != i.template && kept.Name != i.template {
		status = status.WithWarning("node.name has changed, but the node keeps the name %s from its first boot", kept.Name)
	}
	return status, nil
}

func (i identity) checkUnnamed(host *sdk.Host) (sdk.Status, error) {
	_, err := i.deriveName(host)
	if what, pending := errors.AsType[awaited](err); pending {
		return sdk.Waiting("%s", what).WithRecheck(time.Second), nil
	} else if err != nil {
		return sdk.Status{}, err
	}
	return sdk.Drifted("the node has no name yet"), nil
}
