package sets

import (
	"context"
	"maps"

	"keelson.dev/keelson/host/services/kube/api"
)

// otherSet is the set of another component.
type otherSet struct{ name, manager string }

// otherSets says which other set wants an object.
type otherSets map[identity]otherSet

func (p *plan) otherInventories(ctx context.Context) ([]*inventory, error) {
	resource, err := p.conn.Resolve(ctx, "v1", "ConfigMap")
	if err != nil {
		return nil, err
	}
	selection := api.Selection{Resource: resource, Namespace: inventoryNamespace, Labels: inventoryLabel}
	configMaps, err := p.conn.List(ctx, selection)
	var others []*inventory
	for _, configMap := range configMaps {
		if configMap.Ref() != InventoryRef(p.Name) {
			set := Set{Name: configMap.String("data", "set"), Manager: configMap.String("data", "manager")}
			others = append(others, newInventory(p.conn, set, configMap))
		}
	}
	return others, err
}

// inherit takes this set's objects off the inventory, in memory, of a component that is gone.
func (p *plan) inherit(from *inventory) (changed bool) {
	if p.Gone != nil && from.set.Manager == p.Manager && p.Gone(from.set.Name) {
		maps.DeleteFunc(from.entries, func(id identity, _ entry) bool { return p.inventory.get(id).Name != "" })
	}
	return len(from.entries) < len(from.listed)
}

// takeOver makes what this set inherits its own in the cluster too. It comes before any deletion.
func (p *plan) takeOver(ctx context.Context) error {
	others, err := p.otherInventories(ctx)
	for _, other := range others {
		switch {
		case err != nil, !p.inherit(other):
		case len(other.entries) == 0:
			err = p.delete(ctx, other.stored, exactly(other.stored))
		default:
			err = other.save(ctx)
		}
	}
	return err
}

func (p *plan) readOtherSets(ctx context.Context) (otherSets, error) {
	others, err := p.otherInventories(ctx)
	all := otherSets{}
	for _, other := range others {
		p.inherit(other)
		for id, e := range other.entries {
			if !e.Kept {
				all[id] = otherSet{name: other.set.Name, manager: other.set.Manager}
			}
		}
	}
	return all, err
}

// first returns the set, first by name, that wants an object that matches.
func (all otherSets) first(match func(identity) bool) (name string) {
	for id, other := range all {
		if match(id) && (name == "" || other.name < name) {
			name = other.name
		}
	}
	return name
}
