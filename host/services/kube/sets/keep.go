package sets

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
)

// needed says why not even a removal that deletes data may take an object, or nothing.
func (r *removal) needed(live sdk.Object) string {
	ref := live.Ref()
	kind := kindOf(ref)
	user := r.others[identify(ref)].name
	if user == "" && (kind == namespaceKind || kind == definitionKind) {
		user = r.others.first(func(id identity) bool {
			return (kind == namespaceKind && id.namespace == ref.Name) || (kind == definitionKind && id.group+"/"+id.kind == definedKind(live))
		})
	}
	switch {
	case user != "":
		return "component " + user + " uses it"
	case kind == namespaceKind && slices.Contains([]string{"default", "kube-system", "kube-public", "kube-node-lease"}, ref.Name):
		return "it is part of Kubernetes"
	}
	return ""
}

// dataIn says why only a removal that deletes data may take an object, or nothing.
func (r *removal) dataIn(ctx context.Context, live sdk.Object) (string, error) {
	if reason, err := r.survey.dataAtRisk(ctx, live); reason != "" || err != nil {
		return reason, err
	}
	switch kind := kindOf(live.Ref()); {
	case kind == claimKind && live.String("spec", "volumeName") != "", kind == volumeKind && live.Get("spec", "claimRef") != nil:
		return mayHoldData, nil
	case kind == definitionKind:
		return r.definitionInUse(ctx, live)
	case kind == namespaceKind:
		return r.namespaceInUse(ctx, live.Ref().Name)
	}
	return "", nil
}

func (r *removal) definitionInUse(ctx context.Context, crd sdk.Object) (string, error) {
	for _, version := range crd.Objects("spec", "versions") {
		resource, err := r.conn.Resolve(ctx, crd.String("spec", "group")+"/"+version.String("name"), crd.String("spec", "names", "kind"))
		if errors.Is(err, api.ErrUnknownKind) {
			continue
		}
		if err != nil {
			return "", err
		}
		return r.holds(ctx, api.Selection{Resource: resource})
	}
	return "it serves no version, so what it holds cannot be seen", nil
}

func (r *removal) namespaceInUse(ctx context.Context, namespace string) (string, error) {
	resources, err := r.conn.DiscoverAll(ctx)
	if err != nil {
		return "", fmt.Errorf("cannot tell whether Namespace %s is empty: %w", namespace, err)
	}
	for _, resource := range resources {
		if !resource.Namespaced || !resource.Listable {
			continue
		}
		if reason, err := r.holds(ctx, api.Selection{Resource: resource, Namespace: namespace}); reason != "" || err != nil {
			return reason, err
		}
	}
	return "", nil
}

// holds names one selected object that somebody would miss, if there is any.
func (r *removal) holds(ctx context.Context, selection api.Selection) (reason string, err error) {
	_, err = r.conn.Scan(ctx, selection, func(object *metav1.ObjectMeta) bool {
		if ref := selection.Resource.Ref(object.Namespace, object.Name); !incidental(ref, object) {
			reason = "it still holds " + ref.String()
		}
		return reason == ""
	})
	if errors.Is(err, api.ErrUnknownKind) {
		return "", nil
	}
	return reason, err
}

// incidental reports whether an object is only a by-product of others.
func incidental(ref sdk.Ref, object *metav1.ObjectMeta) bool {
	switch kindOf(ref) {
	case "/Event", "events.k8s.io/Event", "/Endpoints", "discovery.k8s.io/EndpointSlice", "coordination.k8s.io/Lease",
		"apps/ControllerRevision", "metrics.k8s.io/PodMetrics":
		return true
	case "/ServiceAccount":
		return ref.Name == "default"
	case "/ConfigMap":
		return ref.Name == "kube-root-ca.crt"
	case "/Pod", "apps/ReplicaSet":
		return len(object.OwnerReferences) > 0
	}
	return false
}
