package preflight

import (
	"context"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/builtin"
)

// prepareNamespaces makes every namespace that is used, so that what is in a
// missing one is checked too. That one is missing is said once.
func (c *cluster) prepareNamespaces(ctx context.Context) error {
	settled := map[string]bool{}
	for _, e := range c.where((*entry).isNamespace) {
		settled[e.ref.Name] = true
		if _, err := c.store(ctx, e.object); err != nil { // a refusal is known already
			return err
		}
	}
	for _, e := range c.where(func(e *entry) bool { return !e.unchecked }) {
		resource, err := c.conn.Resolve(ctx, e.ref.APIVersion, e.ref.Kind)
		if err != nil {
			return err
		}
		e.ref = resource.Ref(e.ref.Namespace, e.ref.Name)
		name, at := e.ref.Namespace, []string{"metadata", "namespace"}
		if name == "" {
			continue
		}
		namespace := sdk.Object{"apiVersion": "v1", "kind": "Namespace", "metadata": sdk.Object{"name": name}}
		missing := "no add-on has the Namespace " + name
		status, err := c.store(ctx, namespace)
		switch e.unchecked = status != nil; {
		case err != nil:
			return err
		case settled[name] || builtin.IsNamespace(name):
		case status != nil:
			e.faults = append(e.faults, fault{at, status.Message})
		case c.operators.namespaces:
			c.notes = append(c.notes, missing+"; unless an operator makes it, add it")
		default:
			e.faults = append(e.faults, fault{at, missing + "; add it to this one"})
		}
		settled[name] = true
	}
	return nil
}
