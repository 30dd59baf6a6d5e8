package manifests

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// template is a set of objects that only a running device can complete.
type template struct {
	site
	objects []sdk.Object
	unset   []string
	// users lists, for each secret that Keelson makes, the Secrets that it goes into.
	users map[string][]sdk.Ref
}

// fill gives a component its objects. They never contain a secret: Render adds those.
func (s site) fill(c *sdk.Component, objects []sdk.Object, role sdk.Role) error {
	t := template{site: s, objects: objects, users: map[string][]sdk.Ref{}}
	c.Objects = objects[:0:0]
	complete := true
	for _, object := range objects {
		var left unfilled
		filled, err := s.substitute(object, s.filler(nil, &left))
		if err != nil {
			return err
		}
		c.Objects, t.unset = append(c.Objects, filled), append(t.unset, left.unset...)
		complete = complete && len(left.unset)+len(left.secrets) == 0
		for _, name := range s.generated(left.secrets) {
			t.users[name] = append(t.users[name], object.Ref())
		}
	}
	if complete {
		return nil
	}
	slices.Sort(t.unset)
	t.unset = slices.Compact(t.unset)
	c.Apply, c.Render = t.apply, t.render
	if role == sdk.ControlPlane { // no other applies the set, or may read a Secret
		c.Check = t.check
	}
	return nil
}

// generated keeps the secrets that the device's config does not give.
func (s site) generated(names []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(names))), func(name string) bool {
		return s.secrets[name] != ""
	})
}

// unsetErr is no mistake in the image: only the site can set these.
func (t template) unsetErr() error {
	if len(t.unset) == 0 {
		return nil
	}
	return sdk.Permanent(fmt.Errorf("%s is not set; set it in a file in %s/config.d",
		strings.Join(t.unset, " and "), sdk.StateDir))
}

func (t template) apply(ctx context.Context, host *sdk.Host) error {
	if err := t.unsetErr(); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(t.users)) {
		if err := t.secret(name).ensure(ctx, host, t.users[name]); err != nil {
			return err
		}
	}
	return nil
}

func (t template) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	if len(t.unset) > 0 {
		return sdk.Waiting("%s to be set in the device's config", strings.Join(t.unset, " and ")), nil
	}
	for _, name := range slices.Sorted(maps.Keys(t.users)) {
		if status, err := t.secret(name).check(ctx, host); !status.Ready {
			return status, err
		}
	}
	return sdk.Ready(), nil
}

func (t template) render(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
	if err := t.unsetErr(); err != nil {
		return nil, err
	}
	secrets := map[string]string{}
	maps.Copy(secrets, t.secrets)
	for _, name := range slices.Sorted(maps.Keys(t.users)) {
		var err error
		if secrets[name], err = t.secret(name).read(ctx, host); err != nil {
			return nil, err
		}
	}
	var rendered []sdk.Object
	for _, object := range t.objects {
		var used unfilled
		filled, err := t.substitute(object, t.filler(secrets, &used))
		if err != nil {
			return nil, err
		}
		if names := t.generated(used.secrets); len(names) > 0 {
			filled.Set(strings.Join(names, ","), "metadata", "annotations", generatedAnnotation)
		}
		rendered = append(rendered, filled)
	}
	return rendered, nil
}
