// Package lifecycle carries out a component's declared and coded parts in the
// order that [sdk.Component] promises. The host and the test kit share it;
// plugins have no use for it.
package lifecycle

import (
	"context"
	"errors"
	"fmt"

	"keelson.dev/keelson/sdk"
)

// Set keeps one component's objects in the cluster.
type Set interface {
	Apply(ctx context.Context, objects []sdk.Object) error
	Check(ctx context.Context, objects []sdk.Object) (sdk.Status, error)
}

// HasObjects says whether the component keeps a set, even an empty one.
func HasObjects(c sdk.Component) bool { return c.Objects != nil || c.Render != nil }

// Objects returns the component's set as it should be now.
func Objects(ctx context.Context, c sdk.Component, host *sdk.Host) ([]sdk.Object, error) {
	if c.Render == nil {
		return c.Objects, nil
	}
	return c.Render(ctx, host)
}

// Apply runs the component's own Apply, starts its services and applies its objects.
func Apply(ctx context.Context, c sdk.Component, host *sdk.Host, set Set) error {
	if c.Apply != nil {
		if err := c.Apply(ctx, host); err != nil {
			return err
		}
	}
	for _, service := range c.Services {
		if err := host.Services.Ensure(ctx, service, ""); err != nil {
			return err
		}
	}
	if !HasObjects(c) {
		return nil
	}
	objects, err := Objects(ctx, c, host)
	if err != nil {
		return err
	}
	return set.Apply(ctx, objects)
}

// Check looks at every part, even when an earlier one waits: each may show
// progress, or drift that explains the wait.
func Check(ctx context.Context, c sdk.Component, host *sdk.Host, set Set) (sdk.Status, error) {
	var parts findings
	for _, service := range c.Services {
		parts.add(checkService(ctx, host, service))
	}
	if HasObjects(c) {
		parts.add(checkObjects(ctx, c, host, set))
	}
	for _, condition := range c.ReadyWhen {
		parts.add(host.Kube.Check(ctx, condition))
	}
	if c.Check != nil {
		parts.add(c.Check(ctx, host))
	}
	return parts.combined()
}

func checkService(ctx context.Context, host *sdk.Host, name string) (sdk.Status, error) {
	status, err := host.Services.Status(ctx, name)
	switch {
	case errors.Is(err, sdk.ErrNotFound):
		return sdk.Drifted("service %s is not installed", name), nil
	case err != nil:
		return sdk.Status{}, fmt.Errorf("ask about service %s: %w", name, err)
	case !status.Running:
		return sdk.Drifted("service %s is %s", name, status.State), nil
	}
	return sdk.Ready(), nil
}

func checkObjects(ctx context.Context, c sdk.Component, host *sdk.Host, set Set) (sdk.Status, error) {
	objects, err := Objects(ctx, c, host)
	if err != nil {
		return sdk.Status{}, err
	}
	return set.Check(ctx, objects)
}

type findings struct {
	statuses []sdk.Status
	unknown  error
}

func (f *findings) add(status sdk.Status, err error) {
	if err == nil {
		f.statuses = append(f.statuses, status)
	} else if f.unknown == nil {
		f.unknown = err
	}
}

// combined prefers what is known to be wrong to what is unknown.
func (f *findings) combined() (sdk.Status, error) {
	status := sdk.All(f.statuses...)
	if status.Ready && f.unknown != nil {
		return sdk.Status{}, f.unknown
	}
	return status, nil
}
