package preflight

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/podsecurity"
)

func enforcesBaseline(addons []Addon) bool {
	return slices.ContainsFunc(addons, func(a Addon) bool { return slices.Contains(a.Provides, podsecurity.Capability) })
}

// enforceBaseline has the server start with the device's Pod Security.
func (s *server) enforceBaseline() error {
	file, err := s.write("admission.yaml", []byte(podsecurity.AdmissionConfig))
	s.own = append(s.own, "--admission-control-config-file="+file)
	return err
}

// prepareLevels gives each namespace the Pod Security level that it gets on a device.
func (c *cluster) prepareLevels(ctx context.Context) error {
	byAddon := map[int]podsecurity.Addon{}
	var names []string
	for _, e := range c.entries {
		byAddon[e.addon] = append(byAddon[e.addon], e.object)
		// One that was there already has not been stored.
		if labels := e.object.Object("metadata", "labels"); e.isNamespace() && len(e.faults) == 0 && labels != nil {
			body, _ := json.Marshal(sdk.Object{"metadata": sdk.Object{"labels": labels}}) // it came as JSON
			if _, err := (namespaces{c}).Patch(ctx, e.ref, sdk.Patch{Type: sdk.MergePatch, Body: body}); err != nil {
				return err
			}
		}
	}
	for i, addon := range byAddon {
		// The server refuses some names, which has been said.
		for _, name := range slices.DeleteFunc(addon.Namespaces(), isNoName) {
			if names = append(names, name); !c.baseline {
				continue
			}
			if _, err := podsecurity.Give(ctx, namespaces{c}, name, fmt.Sprint("addon-", i), addon.Needs); err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if err := c.awaitLevel(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func isNoName(name string) bool { return len(validation.IsDNS1123Label(name)) > 0 }

// awaitLevel returns once admission goes by a namespace's label. It gives up
// without complaint, since the board's flags may have turned Pod Security off.
func (c *cluster) awaitLevel(ctx context.Context, name string) error {
	const tries = 100
	namespace, err := c.conn.Get(ctx, podsecurity.NamespaceRef(name))
	if err != nil || namespace.Get("metadata", "labels", podsecurity.EnforceLabel) == nil {
		return sdk.IgnoreNotFound(err)
	}
	pod := sdk.Object{
		"apiVersion": "v1", "kind": "Pod", "metadata": sdk.Object{"name": "pod", "namespace": name},
		"spec": sdk.Object{"hostPID": true, "containers": []sdk.Object{{"name": "pod", "image": "pod"}}},
	}
	for range tries {
		if status, err := c.dryRun(ctx, pod); err != nil || (status == nil) == podsecurity.IsOpen(namespace) {
			return err
		}
		time.Sleep(poll)
	}
	return nil
}

// namespaces implements [podsecurity.Namespaces].
type namespaces struct{ *cluster }

func (n namespaces) Get(ctx context.Context, ref sdk.Ref) (sdk.Object, error) {
	return n.conn.Get(ctx, ref)
}

func (n namespaces) Patch(ctx context.Context, ref sdk.Ref, patch sdk.Patch) (sdk.Object, error) {
	return n.conn.Patch(ctx, ref, patch, manager)
}
