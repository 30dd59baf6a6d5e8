package sets

import (
	"context"

	"keelson.dev/keelson/host/kube/api"
)

// neighbour is another set.
type neighbour struct{ name, manager string }

// neighbours says which other set wants an object.
type neighbours map[identity]neighbour

func (p *plan) readNeighbours(ctx context.Context) (neighbours, error) {
	resource, err := p.conn.Resolve(ctx, "v1", "ConfigMap")
	if err != nil {
		return nil, err
	}
	records, err := p.conn.List(ctx, api.Selection{Resource: resource, Namespace: inventoryNamespace, Labels: inventoryLabel})
	if err != nil {
		return nil, err
	}
	all := neighbours{}
	for _, record := range records {
		if record.Ref() == inventoryRef(p.Name) {
			continue
		}
		for id, e := range decodeEntries(record) {
			if !e.Kept {
				all[id] = neighbour{name: record.String("data", "set"), manager: record.String("data", "manager")}
			}
		}
	}
	return all, nil
}

// first returns the set, first by name, that wants an object that matches.
func (all neighbours) first(match func(identity) bool) (name string) {
	for id, other := range all {
		if match(id) && (name == "" || other.name < name) {
			name = other.name
		}
	}
	return name
}
