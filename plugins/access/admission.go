package access

import (
	"context"
	"fmt"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/podsecurity"
)

// grantOwner names the registration in a namespace's grants.
const grantOwner = "access-registration"

// allowUnenforced has the API take a NetworkPolicy whatever the nodes' kernels, as it takes an add-on's.
func allowUnenforced(object sdk.Object) {
	if ref := object.Ref(); ref.Kind == "NetworkPolicy" && ref.APIVersion == "networking.k8s.io/v1" {
		object.Set("true", "metadata", "labels", "keelson.dev/allow-unenforced")
	}
}

// needs returns the Pod Security level that the file's pods need. It only ever raises it, since the file may
// be cut short.
func (c contents) needs(namespace sdk.Object) podsecurity.Grant {
	return podsecurity.Addon(c.objects).Needs(namespace).Keeping(namespace, grantOwner)
}

// restrictedNamespaces lists the namespaces in which Pod Security would refuse the file's pods.
func (c contents) restrictedNamespaces(ctx context.Context, host *sdk.Host) (names []string, _ error) {
	for _, name := range podsecurity.Addon(c.objects).Namespaces() {
		namespace, err := host.Kube.Get(ctx, podsecurity.NamespaceRef(name))
		if sdk.IgnoreNotFound(err) != nil {
			return nil, err
		} else if err == nil && !c.needs(namespace).IsApplied(namespace, grantOwner) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil, nil
	}
	// Without the policy, levels are not Keelson's to set, and nothing would guard a shared namespace.
	if _, err := host.Kube.Get(ctx, podsecurity.Policy()[0].Ref()); err != nil {
		return nil, sdk.IgnoreNotFound(err)
	}
	return names, nil
}

func (c contents) admitPods(ctx context.Context, host *sdk.Host) error {
	names, err := c.restrictedNamespaces(ctx, host)
	for _, name := range names {
		if _, err := podsecurity.Give(ctx, host.Kube, name, grantOwner, c.needs); err != nil {
			return fmt.Errorf("set the Pod Security level of namespace %s: %w", name, err)
		}
	}
	return err
}
