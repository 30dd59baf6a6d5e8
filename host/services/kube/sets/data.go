package sets

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/builtin"
)

const (
	// helmPolicy, set to "keep", is how charts mark what an uninstall must leave.
	helmPolicy = "helm.sh/resource-policy"
	// disposableAnnotation says that an object stands for no data, whoever has written to it.
	disposableAnnotation = "keelson.dev/disposable"

	genericKeepReason = "it may contain data"
)

// dataAtRisk says what users could lose with an object, or nothing. The
// caller checks the contents of a namespace, a CRD, a claim or a volume.
func (s *dataCheck) dataAtRisk(ctx context.Context, live sdk.Object) (string, error) {
	annotations, kind := live.Object("metadata", "annotations"), kindOf(live.Ref())
	if strings.EqualFold(strings.TrimSpace(annotations.String(helmPolicy)), "keep") {
		return "it has the annotation " + helmPolicy + ": keep", nil
	}
	if reason, err := s.ownsVolume(ctx, live); reason != "" || err != nil {
		return reason, err
	}
	switch {
	case kind == "apps/StatefulSet" && len(live.Objects("spec", "volumeClaimTemplates")) > 0 &&
		live.String("spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete":
		return "its claims would be deleted with it", nil
	case annotations.String(disposableAnnotation) == "true":
		return "", nil
	case kind == secretKind && live.String("type") == "kubernetes.io/service-account-token":
		return "", nil // Kubernetes wrote the token, and deleting it is what revokes it
	case (kind == secretKind || kind == configMapKind) && !onlyOurKeys(live, s.manager):
		return "someone else has written to it", nil
	case tierOf(live.Ref()) == customResources && !onlySettings(live.Ref()):
		return s.operatorMayDelete(ctx, live)
	}
	return "", nil
}

// operatorMayDelete looks for any sign that a custom resource stands for data.
// Its operator may drop a database or a claim when it goes, and need not say so.
func (s *dataCheck) operatorMayDelete(ctx context.Context, live sdk.Object) (string, error) {
	const risk = "its operator may delete data with it"
	if finalizers := live.Strings("metadata", "finalizers"); len(finalizers) > 0 {
		return fmt.Sprintf("%s (it has the finalizer %s)", risk, finalizers[0]), nil
	}
	for _, writer := range live.Objects("metadata", "managedFields") {
		if manager := writer.String("manager"); manager != s.manager {
			return fmt.Sprintf("%s (%s has written to it)", risk, manager), nil
		}
	}
	if reason, err := s.owns(ctx, live, "Secret", "ConfigMap"); reason != "" || err != nil {
		return reason, err
	}
	claims, err := s.list(ctx, "PersistentVolumeClaim", live.Ref().Namespace)
	for _, claim := range claims {
		if len(claim.owners) == 0 && !claim.managed {
			return fmt.Sprintf("%s (%s names no owner)", risk, claim.ref), nil
		}
	}
	return "", err
}

// onlySettings knows the standard custom resources that stand for no data. A
// route or a policy that stayed would go on letting traffic in.
func onlySettings(ref sdk.Ref) bool {
	group := api.Group(ref.APIVersion)
	return strings.HasSuffix(group, ".networking.k8s.io") || group == "k8s.cni.cncf.io" ||
		kindOf(ref) == "snapshot.storage.k8s.io/VolumeSnapshotClass"
}

// onlyOurKeys reports whether the manager has written every key of a ConfigMap or a Secret.
func onlyOurKeys(live sdk.Object, manager string) bool {
	for _, field := range []string{"data", "binaryData"} {
		for key := range live.Object(field) {
			if !slices.ContainsFunc(live.Objects("metadata", "managedFields"), func(writer sdk.Object) bool {
				return writer.String("manager") == manager && writer.Get("fieldsV1", "f:"+field, "f:"+key) != nil
			}) {
				return false
			}
		}
	}
	return true
}

// needed says why an object must stay even if data is to be deleted, or returns "".
func (r *removal) needed(live sdk.Object) string {
	ref := live.Ref()
	kind := kindOf(ref)
	user := r.others[identify(ref)].name
	if user == "" && (kind == namespaceKind || kind == definitionKind) {
		user = r.others.first(func(id identity) bool {
			return (kind == namespaceKind && id.namespace == ref.Name) ||
				(kind == definitionKind && id.group+"/"+id.kind == definedKind(live))
		})
	}
	switch {
	case user != "":
		return "component " + user + " uses it"
	case kind == namespaceKind && builtin.IsNamespace(ref.Name):
		return "it is part of Kubernetes"
	}
	return ""
}

// dataIn says why an object must stay unless data is to be deleted, or returns "".
func (r *removal) dataIn(ctx context.Context, live sdk.Object) (string, error) {
	if reason, err := r.dataCheck.dataAtRisk(ctx, live); reason != "" || err != nil {
		return reason, err
	}
	switch kind := kindOf(live.Ref()); {
	case kind == claimKind && live.String("spec", "volumeName") != "",
		kind == volumeKind && live.Get("spec", "claimRef") != nil:
		return genericKeepReason, nil
	case kind == definitionKind:
		return r.definitionInUse(ctx, live)
	case kind == namespaceKind:
		return r.namespaceInUse(ctx, live.Ref().Name)
	}
	return "", nil
}

func (r *removal) definitionInUse(ctx context.Context, crd sdk.Object) (string, error) {
	for _, version := range crd.Objects("spec", "versions") {
		apiVersion := crd.String("spec", "group") + "/" + version.String("name")
		resource, err := r.conn.Resolve(ctx, apiVersion, crd.String("spec", "names", "kind"))
		if errors.Is(err, api.ErrUnknownKind) {
			continue
		}
		if err != nil {
			return "", err
		}
		return r.contents(ctx, api.Selection{Resource: resource})
	}
	return "it serves no version, so its resources cannot be listed", nil
}

func (r *removal) namespaceInUse(ctx context.Context, namespace string) (string, error) {
	resources, err := r.conn.DiscoverAll(ctx)
	if err != nil {
		return "", fmt.Errorf("check whether Namespace %s is empty: %w", namespace, err)
	}
	for _, resource := range resources {
		if !resource.Namespaced || !resource.Listable {
			continue
		}
		selection := api.Selection{Resource: resource, Namespace: namespace}
		if reason, err := r.contents(ctx, selection); reason != "" || err != nil {
			return reason, err
		}
	}
	return "", nil
}

// contents names one selected object that somebody would miss, if there is any.
func (r *removal) contents(ctx context.Context, selection api.Selection) (reason string, err error) {
	_, err = r.conn.Scan(ctx, selection, func(object *metav1.ObjectMeta) bool {
		if ref := selection.Resource.Ref(object.Namespace, object.Name); !incidental(ref, object) {
			reason = "it still contains " + ref.String()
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
