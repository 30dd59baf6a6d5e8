package preflight

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/retry"
	"keelson.dev/keelson/sdk/private/settings"
)

// kind is a Ref with no namespace and no name.
type kind = sdk.Ref

func kindOf(ref sdk.Ref) kind { return kind{APIVersion: ref.APIVersion, Kind: ref.Kind} }

func kindsDefinedBy(definition sdk.Object) (kinds []kind) {
	for _, version := range definition.Objects("spec", "versions") {
		if version.Bool("served") {
			apiVersion := definition.String("spec", "group") + "/" + version.String("name")
			kinds = append(kinds, kind{APIVersion: apiVersion, Kind: definition.String("spec", "names", "kind")})
		}
	}
	return kinds
}

// prepareKinds has the server serve the custom kinds that are used, and skips the objects of any other.
func (c *cluster) prepareKinds(ctx context.Context) error {
	resources, err := c.conn.DiscoverAll(ctx)
	if err != nil {
		return err
	}
	var builtIn, defined []kind
	for _, resource := range resources {
		builtIn = append(builtIn, kindOf(resource.Ref("", "")))
	}
	for _, e := range c.where((*entry).isDefinition) {
		defined = append(defined, kindsDefinedBy(e.object)...)
	}
	if err := c.serveDefinitions(ctx); err != nil {
		return err
	}
	skipped := map[string]bool{}
	for _, e := range c.entries {
		_, err := c.conn.Resolve(ctx, e.ref.APIVersion, e.ref.Kind)
		e.unchecked = errors.Is(err, api.ErrUnknownKind) || errors.Is(err, sdk.ErrPermanent)
		if !e.unchecked && err != nil {
			return err
		}
		switch {
		case !e.unchecked, slices.Contains(defined, kindOf(e.ref)): // its CRD has been refused
		case mayComeLater(e.ref, builtIn, defined) && c.operators.makeKind(e.ref):
			skipped[fmt.Sprintf("%s (%s)", e.ref.Kind, e.ref.APIVersion)] = true
		default:
			e.faults = append(e.faults, unknownKind(e.ref, slices.Concat(builtIn, defined)))
		}
	}
	if len(skipped) > 0 {
		c.notes = append(c.notes, "not checked, since their kinds are only defined at run time: "+
			strings.Join(slices.Sorted(maps.Keys(skipped)), ", "))
	}
	return nil
}

func (c *cluster) serveDefinitions(ctx context.Context) error {
	var stored []*entry
	for _, e := range c.where(func(e *entry) bool { return e.isDefinition() && len(e.faults) == 0 }) {
		kinds := kindsDefinedBy(e.object)
		if !slices.ContainsFunc(c.entries, func(user *entry) bool { return slices.Contains(kinds, kindOf(user.ref)) }) {
			continue
		}
		definition := e.object.Clone()
		delete(definition.Object("spec"), "conversion") // its webhook is not here
		status, err := c.store(ctx, definition)
		if err != nil {
			return err
		}
		if e.faults = parseFaults(e.object, status); status == nil {
			stored = append(stored, e)
		}
	}
	for _, e := range stored {
		if err := c.awaitDefinition(ctx, e); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) awaitDefinition(ctx context.Context, e *entry) error {
	ctx, cancel := context.WithTimeout(ctx, programTimeout)
	defer cancel()
	for {
		live, err := c.conn.Get(ctx, e.ref)
		if err != nil {
			return err
		}
		if names := live.Condition("NamesAccepted"); names.String("status") == "False" {
			e.faults = append(e.faults, fault{[]string{"spec", "names"}, names.String("message")})
			return nil
		}
		if !slices.ContainsFunc(kindsDefinedBy(live), func(k kind) bool {
			_, err := c.conn.Resolve(ctx, k.APIVersion, k.Kind)
			return err != nil
		}) {
			return nil
		}
		if retry.Sleep(ctx, poll) != nil {
			return fmt.Errorf("gave up waiting for %s to be established: %w", e.ref, ctx.Err())
		}
	}
}

// mayComeLater is false for Kubernetes's own groups, and for a misspelling of a CRD's kind or version.
func mayComeLater(ref sdk.Ref, builtIn, defined []kind) bool {
	group := api.Group(ref.APIVersion)
	inGroup := func(k kind) bool { return api.Group(k.APIVersion) == group }
	return strings.Contains(group, ".") && !slices.ContainsFunc(builtIn, inGroup) &&
		!slices.ContainsFunc(defined, func(k kind) bool { return inGroup(k) && strings.EqualFold(k.Kind, ref.Kind) })
}

func unknownKind(ref sdk.Ref, known []kind) fault {
	var versions, neighbours []string
	for _, k := range known {
		if strings.EqualFold(k.Kind, ref.Kind) && k.APIVersion != ref.APIVersion {
			versions = append(versions, k.APIVersion)
		} else if k.APIVersion == ref.APIVersion {
			neighbours = append(neighbours, k.Kind)
		}
	}
	said := fmt.Sprintf("the API server does not serve %s in %s", ref.Kind, ref.APIVersion)
	if nearest := settings.Nearest(ref.Kind, neighbours); nearest != "" {
		return fault{[]string{"kind"}, fmt.Sprintf("%s; did you mean %s?", said, nearest)}
	}
	switch group := api.Group(ref.APIVersion); {
	case len(versions) > 0:
		said += "; it does in " + strings.Join(slices.Compact(versions), " and ")
	case strings.Contains(group, "."):
		said += fmt.Sprintf("; add its CRD to an add-on or, if an operator makes that at run time, "+
			"put provides = [%q] in the operator's component.toml", group)
	default:
		said += "; this version of Kubernetes has no such kind, so remove the object"
	}
	return fault{[]string{"apiVersion"}, said}
}
