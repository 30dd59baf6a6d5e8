package graph

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// mergeContributions merges the live nodes' contributions, or names the first
// node whose contribution cannot be merged.
func (g *Graph) mergeContributions() (excluded, fault string) {
	merged := map[string]*merger{}
	for _, node := range filter(g.Nodes, (*Node).Live) {
		for _, contribution := range node.Contributions {
			if merged[contribution.To] == nil {
				merged[contribution.To] = &merger{settings: map[string]any{}, authors: map[string]string{}}
			}
			if err := contribution.Validate(); err != nil {
				return node.Name, fmt.Sprintf("its contribution to %s is wrong: %v", contribution.To, err)
			}
			if err := merged[contribution.To].add(node.Name, contribution.Settings); err != nil {
				return node.Name, fmt.Sprintf("its contribution to %s %v", contribution.To, err)
			}
		}
	}
	owners := g.defaultClassOwners()
	g.contributions = map[string]json.RawMessage{owners.To: owners.Settings}
	for capability, m := range merged {
		g.contributions[capability], _ = json.Marshal(m.settings) // it was decoded from JSON
	}
	return "", ""
}

// Contributors names the nodes that contribute to a node, except those of core plugins and of its own.
func (g *Graph) Contributors(to *Node) []string {
	var names []string
	for _, node := range g.Nodes {
		if node.Live() && !node.core && node.Plugin != to.Plugin &&
			slices.ContainsFunc(node.Contributions, func(c sdk.Contribution) bool { return to.Offers(c.To) }) {
			names = append(names, node.Name)
		}
	}
	return names
}

type merger struct {
	settings map[string]any
	// authors says who first set each dotted key.
	authors map[string]string
}

func (m *merger) add(author string, data json.RawMessage) error {
	var settings map[string]any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber() // numbers are only passed on, digit for digit
	if err := decoder.Decode(&settings); err != nil {
		return fmt.Errorf("is not a JSON object: %w", err)
	}
	return m.merge(author, nil, m.settings, settings)
}

// merge leaves values out of its errors: a proxy's address may contain a password.
func (m *merger) merge(author string, path []string, into, from map[string]any) error {
	for _, key := range slices.Sorted(maps.Keys(from)) {
		path := append(slices.Clip(path), key)
		dotted := strings.Join(path, ".")
		if _, set := into[key]; !set {
			m.authors[dotted] = author
			into[key] = emptyLike(from[key])
		}
		table, isTable := into[key].(map[string]any)
		newTable, addsTable := from[key].(map[string]any)
		list, isList := into[key].([]any)
		newList, addsList := from[key].([]any)
		switch {
		case isTable && addsTable:
			if err := m.merge(author, path, table, newTable); err != nil {
				return err
			}
		case isList && addsList:
			into[key] = union(list, newList)
		case !reflect.DeepEqual(into[key], from[key]):
			return fmt.Errorf("sets %s to another value than %s does: configure both alike, or turn one of them off",
				dotted, m.authors[dotted])
		}
	}
	return nil
}

// emptyLike starts a table empty, so that its keys get their authors too.
func emptyLike(value any) any {
	if _, isTable := value.(map[string]any); isTable {
		return map[string]any{}
	}
	return value
}

func union(list, more []any) []any {
	for _, element := range more {
		if !slices.ContainsFunc(list, func(known any) bool { return reflect.DeepEqual(known, element) }) {
			list = append(list, element)
		}
	}
	return list
}
