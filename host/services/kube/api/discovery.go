package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/errkind"
)

// Discovery is read here, a group at a time, because client-go's own client
// links every built-in type, and one broken group fails its whole answer.

// Resource is a kind that the API serves.
type Resource struct {
	schema.GroupVersionResource
	Kind                            string
	Namespaced, Listable, Watchable bool
}

// Ref names an object of the resource, in "default" if it needs a namespace
// and has none.
func (r Resource) Ref(namespace, name string) sdk.Ref {
	switch {
	case !r.Namespaced:
		namespace = ""
	case namespace == "":
		namespace = metav1.NamespaceDefault
	}
	return sdk.Ref{APIVersion: r.GroupVersion().String(), Kind: r.Kind, Namespace: namespace, Name: name}
}

// Group returns the API group of an apiVersion, which is empty for "v1".
func Group(apiVersion string) string {
	if group, _, found := strings.Cut(apiVersion, "/"); found {
		return group
	}
	return ""
}

func findKind(resources []Resource, kind string) (Resource, bool) {
	if i := slices.IndexFunc(resources, func(r Resource) bool { return r.Kind == kind }); i >= 0 {
		return resources[i], true
	}
	return Resource{}, false
}

// Resolve finds a kind's resource. If there is none, that is [ErrUnknownKind].
func (c *Conn) Resolve(ctx context.Context, apiVersion, kind string) (Resource, error) {
	version, err := schema.ParseGroupVersion(apiVersion)
	if err != nil || version.Version == "" || kind == "" {
		return Resource{}, sdk.Permanent(fmt.Errorf(
			`apiVersion %q and kind %q do not name a kind, as "apps/v1" and "Deployment" do`, apiVersion, kind))
	}
	cached, _ := c.served.Load(version)
	known, _ := cached.([]Resource)
	if resource, found := findKind(known, kind); found {
		return resource, nil
	}
	resources, err := c.discover(ctx, version)
	if err != nil {
		return Resource{}, err
	}
	if resource, found := findKind(resources, kind); found {
		return resource, nil
	}
	return Resource{}, c.unknownKind(ctx, apiVersion, kind)
}

func (c *Conn) unknownKind(ctx context.Context, apiVersion, kind string) error {
	if err := c.confirmAbsence(ctx); err != nil {
		return fmt.Errorf("check whether %s (%s) is served: %w", kind, apiVersion, err)
	}
	err := fmt.Errorf("the API does not serve %s (%s)", kind, apiVersion)
	return errkind.Mark(errkind.Mark(err, ErrUnknownKind), sdk.ErrNotFound)
}

// ResolveAnyVersion is like Resolve, but falls back on the group's other versions.
func (c *Conn) ResolveAnyVersion(ctx context.Context, apiVersion, kind string) (Resource, error) {
	resource, unknown := c.Resolve(ctx, apiVersion, kind)
	if !errors.Is(unknown, ErrUnknownKind) || Group(apiVersion) == "" {
		return resource, unknown
	}
	var group metav1.APIGroup
	if err := c.readDiscovery(ctx, "/apis/"+Group(apiVersion), &group); err != nil {
		return Resource{}, err
	}
	for _, version := range group.Versions {
		if resource, err := c.Resolve(ctx, version.GroupVersion, kind); !errors.Is(err, ErrUnknownKind) {
			return resource, err
		}
	}
	return Resource{}, unknown
}

// discover asks which resources a group's version has now.
func (c *Conn) discover(ctx context.Context, version schema.GroupVersion) ([]Resource, error) {
	path := "/apis/" + version.String()
	if version.Group == "" {
		path = "/api/" + version.Version
	}
	var list metav1.APIResourceList
	if err := c.readDiscovery(ctx, path, &list); err != nil {
		return nil, err
	}
	var resources []Resource
	for _, r := range list.APIResources {
		if !strings.Contains(r.Name, "/") {
			resources = append(resources, Resource{
				GroupVersionResource: version.WithResource(r.Name), Kind: r.Kind, Namespaced: r.Namespaced,
				Listable: slices.Contains(r.Verbs, "list"), Watchable: slices.Contains(r.Verbs, "watch"),
			})
		}
	}
	c.served.Store(version, resources)
	return resources, nil
}

// DiscoverAll returns every kind that is served, in one version each.
func (c *Conn) DiscoverAll(ctx context.Context) ([]Resource, error) {
	var list metav1.APIGroupList
	if err := c.readDiscovery(ctx, "/apis", &list); err != nil {
		return nil, err
	}
	versions := []schema.GroupVersion{{Version: "v1"}}
	for _, group := range list.Groups {
		for _, version := range group.Versions {
			versions = append(versions, schema.GroupVersion{Group: group.Name, Version: version.Version})
		}
	}
	var all []Resource
	seen := map[schema.GroupResource]bool{}
	for _, version := range versions {
		resources, err := c.discover(ctx, version)
		if err != nil {
			return nil, err
		}
		for _, resource := range resources {
			if !seen[resource.GroupResource()] {
				seen[resource.GroupResource()] = true
				all = append(all, resource)
			}
		}
	}
	return all, c.confirmAbsence(ctx)
}

// readDiscovery leaves into empty if the path is not there.
func (c *Conn) readDiscovery(ctx context.Context, path string, into any) error {
	body, err := c.Do(ctx, sdk.Request{Path: path})
	switch {
	case errors.Is(err, sdk.ErrNotFound):
		return nil
	case err != nil:
		return err
	}
	if err := json.Unmarshal(body, into); err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	return nil
}
