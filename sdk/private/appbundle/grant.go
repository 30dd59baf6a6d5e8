package appbundle

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/builtin"
	"keelson.dev/keelson/sdk/private/podsecurity"
)

// Grant is what the board lets a key's apps do. The zero value confines each to the namespace that has its name.
type Grant struct {
	// Cluster lifts every limit, so that an app may do what an add-on of the OS image may.
	Cluster bool `json:"cluster,omitempty"`
	// Namespaces replace the one with the app's name.
	Namespaces []string `json:"namespaces,omitempty"`
	// Kinds, as KIND.GROUP, and the prefixes in Annotations are allowed besides the usual ones.
	Kinds       []string `json:"kinds,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
}

// What a confined app may use. Each list has what is known to stay inside a namespace, and no more.
const (
	allowedKinds = `ConfigMap PersistentVolumeClaim Pod Secret Service ServiceAccount CronJob.batch Job.batch
		DaemonSet.apps Deployment.apps StatefulSet.apps HorizontalPodAutoscaler.autoscaling NetworkPolicy.networking.k8s.io`
	allowedPrefixes = `app.kubernetes.io checksum config.kubernetes.io helm.sh kubectl.kubernetes.io meta.helm.sh
		prometheus.io`
	allowedAnnotations = `keelson.dev/create-only keelson.dev/disposable keelson.dev/skip-readiness keelson.dev/stage
		keelson.dev/generated kubernetes.io/description `
	// The host drops the last ones before it applies an object.
	allowedMetadata = `name namespace labels annotations
		creationTimestamp generation managedFields resourceVersion selfLink uid`
	allowedSecrets = `Opaque kubernetes.io/basic-auth kubernetes.io/dockercfg kubernetes.io/dockerconfigjson
		kubernetes.io/ssh-auth kubernetes.io/tls`
	// Any address of its own choice would let a Service take another's traffic.
	allowedServiceFields = `allocateLoadBalancerNodePorts clusterIP externalName externalTrafficPolicy
		internalTrafficPolicy ipFamilies ipFamilyPolicy loadBalancerSourceRanges ports publishNotReadyAddresses selector
		sessionAffinity sessionAffinityConfig trafficDistribution type`
	allowedClaimFields = `accessModes dataSource resources storageClassName volumeAttributesClassName volumeMode`
	// Pod Security's baseline limits what is below these.
	allowedPodFields = `activeDeadlineSeconds affinity automountServiceAccountToken containers dnsConfig dnsPolicy
		enableServiceLinks hostAliases hostUsers hostname imagePullSecrets initContainers nodeSelector os readinessGates
		resources restartPolicy securityContext serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace
		subdomain terminationGracePeriodSeconds tolerations topologySpreadConstraints volumes`
	allowedVolumes = `name configMap downwardAPI emptyDir ephemeral image persistentVolumeClaim projected secret`

	// shownRefusals keeps an error readable.
	shownRefusals = 10
)

func among(list, word string) bool { return slices.Contains(strings.Fields(list), word) }

// NamespacesOf lists those that a confined app may use.
func (g Grant) NamespacesOf(app string) []string {
	if len(g.Namespaces) == 0 {
		return []string{app}
	}
	return g.Namespaces
}

// Check refuses the objects and conditions of an app's components that the grant does not cover.
func (g Grant) Check(app string, components []sdk.Component) error {
	if g.Cluster {
		return nil
	}
	var refusals []error
	for _, c := range components {
		for _, object := range c.Objects {
			if err := g.checkObject(app, object); err != nil {
				refusals = append(refusals, fmt.Errorf("%s: %w", object.Ref(), err))
			}
		}
		for _, condition := range c.ReadyWhen {
			if err := g.checkRef(app, condition.Object); err != nil {
				refusals = append(refusals, fmt.Errorf("the [[ready]] for %s: %w", condition.Object, err))
			}
		}
	}
	if len(refusals) == 0 {
		return nil
	}
	return fmt.Errorf("its key does not allow this:\n%w\nchange the app, or widen the key in the board's build.app_keys",
		errors.Join(refusals[:min(len(refusals), shownRefusals)]...))
}

func kindOf(ref sdk.Ref) string {
	if group, _, grouped := strings.Cut(ref.APIVersion, "/"); grouped {
		return ref.Kind + "." + group
	}
	return ref.Kind
}

func (g Grant) checkRef(app string, ref sdk.Ref) error {
	namespace, kind := ref.Namespace, kindOf(ref)
	switch {
	case kind == "Namespace":
		namespace = ref.Name
	case builtin.IsClusterScoped(ref):
		return errors.New("it belongs to the whole cluster")
	case !among(allowedKinds, kind) && !slices.Contains(g.Kinds, kind):
		return fmt.Errorf("%s is not among the key's kinds", kind)
	case namespace == "":
		return fmt.Errorf("it names no namespace; set namespace = %q in component.toml", g.NamespacesOf(app)[0])
	}
	if own := g.NamespacesOf(app); !slices.Contains(own, namespace) || builtin.IsNamespace(namespace) {
		return fmt.Errorf("it is outside the app's own namespace %s", strings.Join(own, " or "))
	}
	return nil
}

func (g Grant) checkObject(app string, object sdk.Object) error {
	if err := g.checkRef(app, object.Ref()); err != nil {
		return err
	}
	spec := object.Object("spec")
	var err error
	switch kindOf(object.Ref()) {
	case "Namespace":
		err = checkNamespace(object)
	case "Secret":
		if kind := object.String("type"); kind != "" && !among(allowedSecrets, kind) {
			err = fmt.Errorf("it has the type %s", kind)
		}
	case "Service":
		if err = onlyFields("spec.", spec, allowedServiceFields); isSet(spec["clusterIP"]) && spec["clusterIP"] != "None" {
			err = errors.New("it sets spec.clusterIP")
		}
	case "PersistentVolumeClaim":
		err = onlyFields("spec.", spec, allowedClaimFields)
	}
	if err == nil {
		err = g.checkMetadata(object.Object("metadata"))
	}
	if err == nil {
		err = g.checkNested(spec)
	}
	if field := podsecurity.Excess(object); err == nil && field != "" {
		err = fmt.Errorf("its %s is beyond Pod Security's baseline level", field)
	}
	return err
}

// checkNamespace keeps an app from the labels by which webhooks and network policies pick namespaces.
func checkNamespace(namespace sdk.Object) error {
	labels := namespace.Object("metadata", "labels")
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		prefix, _, _ := strings.Cut(key, "/")
		switch value := labels.String(key); {
		case prefix == "pod-security.kubernetes.io" && among("baseline restricted", value):
		case among("name kubernetes.io/metadata.name", key) && value == namespace.Ref().Name:
		case !among("app.kubernetes.io helm.sh", prefix):
			return fmt.Errorf("it has the label %s=%s", key, value)
		}
	}
	return nil
}

// checkNested goes by the shapes of fields, so that it also finds pods and claims in a custom resource.
func (g Grant) checkNested(parent sdk.Object) error {
	var faults []error
	if parent["containers"] != nil {
		faults = append(faults, onlyFields("its pod's ", parent, allowedPodFields))
		for _, volume := range parent.Objects("volumes") {
			faults = append(faults, onlyFields("a volume's ", volume, allowedVolumes))
		}
	}
	for _, claim := range append(parent.Objects("volumeClaimTemplates"), parent.Object("volumeClaimTemplate")) {
		faults = append(faults, onlyFields("a claim's ", claim.Object("spec"), allowedClaimFields))
	}
	faults = append(faults, g.checkMetadata(parent.Object("metadata")))
	for _, key := range slices.Sorted(maps.Keys(parent)) {
		for _, child := range append(parent.Objects(key), parent.Object(key)) {
			if child != nil {
				faults = append(faults, g.checkNested(child))
			}
		}
	}
	if first := slices.IndexFunc(faults, func(err error) bool { return err != nil }); first >= 0 {
		return faults[first]
	}
	return nil
}

// checkMetadata limits annotations because other programs act on them: one attaches a pod to the site's network.
func (g Grant) checkMetadata(metadata sdk.Object) error {
	for _, key := range slices.Sorted(maps.Keys(metadata.Object("annotations"))) {
		prefix, _, prefixed := strings.Cut(key, "/")
		if prefixed && !among(allowedPrefixes, prefix) && !slices.Contains(g.Annotations, prefix) &&
			!among(allowedAnnotations+manifest.RestartAnnotation, key) {
			return fmt.Errorf("it has the annotation %s, and %s is not among the key's annotations", key, prefix)
		}
	}
	return onlyFields("metadata.", metadata, allowedMetadata)
}

func onlyFields(of string, object sdk.Object, allowed string) error {
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if isSet(object[key]) && !among(allowed, key) {
			return fmt.Errorf("it sets %s%s", of, key)
		}
	}
	return nil
}

// isSet is false for what a chart leaves where a value is not given.
func isSet(value any) bool {
	list, isList := value.([]any)
	return value != nil && value != "" && value != false && (!isList || len(list) > 0)
}
