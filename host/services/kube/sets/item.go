package sets

import (
	"encoding/base64"
	"encoding/json"
	"fmt"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
)

const (
	// managedLabel has the same value for every set, so that one watch per kind
	// serves all, and two sets can share an object without conflict.
	managedLabel = "keelson.dev/managed"
	// digestAnnotation identifies the content that was applied.
	digestAnnotation = "keelson.dev/digest"
	digestLength     = 32
)

// identity names an object whatever its API version.
type identity struct{ group, kind, namespace, name string }

func identify(ref sdk.Ref) identity {
	return identity{api.Group(ref.APIVersion), ref.Kind, ref.Namespace, ref.Name}
}

// item is a desired object.
type item struct {
	// object is ready to send, but for its namespace.
	object sdk.Object
	digest string
	// ref has the right namespace once placed is set.
	ref    sdk.Ref
	placed bool
	// resource is set unless unresolved says why not.
	resource   api.Resource
	unresolved error
}

func (it *item) id() identity { return identify(it.ref) }

func (it *item) annotated(key string) bool {
	return it.object.String("metadata", "annotations", key) == "true"
}

// expires reports whether the object deletes itself when it has done its work.
func (it *item) expires() bool {
	return kindOf(it.ref) == "batch/Job" && it.object.Get("spec", "ttlSecondsAfterFinished") != nil
}

func newItem(source sdk.Object) (*item, error) {
	it := &item{ref: source.Ref()}
	if err := api.CheckName(it.ref); err != nil {
		return nil, err
	}
	it.object = source.Clone()
	dropServerFields(it.object)
	if api.IsSecret(it.ref) {
		if err := encodeStringData(it.object); err != nil {
			return nil, err
		}
	}
	// The namespace is part of the identity. Naming "default" changes nothing.
	delete(it.object.Object("metadata"), "namespace")
	it.object.Set("true", "metadata", "labels", managedLabel)
	delete(it.object.Object("metadata", "annotations"), digestAnnotation)
	var err error
	if it.digest, err = digestOf(it.object); err != nil {
		return nil, sdk.Permanent(fmt.Errorf("%s is not JSON: %w", it.ref, err))
	}
	dropNulls(it.object) // after the digest, so that a Job which has run keeps its own
	it.object.Set(it.digest, "metadata", "annotations", digestAnnotation)
	it.object.Set(it.ref.Namespace, "metadata", "namespace")
	return it, nil
}

func digestOf(object sdk.Object) (string, error) {
	text, err := json.Marshal(object)
	return sdk.Fingerprint(text)[:digestLength], err
}

// dropNulls does as kubectl. Sent along, a null is refused, or taken for a zero.
func dropNulls(object sdk.Object) {
	for key, value := range object {
		if value == nil {
			delete(object, key)
		}
		dropNulls(object.Object(key))
		for _, element := range object.Objects(key) {
			dropNulls(element)
		}
	}
}

// dropServerFields removes what generated manifests carry but others fill in.
// Sent along, it would be refused, or reverted for ever.
func dropServerFields(object sdk.Object) {
	delete(object, "status")
	for _, key := range []string{
		"creationTimestamp", "resourceVersion", "uid", "generation", "managedFields", "selfLink",
	} {
		delete(object.Object("metadata"), key)
	}
	var clientConfigs []sdk.Object
	switch kindOf(object.Ref()) {
	case "rbac.authorization.k8s.io/ClusterRole":
		if object.Get("aggregationRule") != nil {
			delete(object, "rules")
		}
	case validatingWebhooks, mutatingWebhooks:
		for _, webhook := range object.Objects("webhooks") {
			clientConfigs = append(clientConfigs, webhook.Object("clientConfig"))
		}
	case definitionKind:
		clientConfigs = append(clientConfigs, object.Object("spec", "conversion", "webhook", "clientConfig"))
	case apiServiceKind:
		clientConfigs = append(clientConfigs, object.Object("spec"))
	}
	for _, config := range clientConfigs {
		// "Cg==" is the newline that generators use as a placeholder.
		if bundle := config.String("caBundle"); bundle == "" || bundle == "Cg==" {
			delete(config, "caBundle")
		}
	}
}

// encodeStringData does the API's conversion beforehand. Left to the API, we
// would not own the keys, and could neither restore nor remove them.
func encodeStringData(secret sdk.Object) error {
	dropNulls(secret.Object("stringData"))
	for key, value := range secret.Object("stringData") {
		text, ok := value.(string)
		if !ok {
			return sdk.Permanent(fmt.Errorf("%s: stringData.%s is not text: put it in quotes", secret.Ref(), key))
		}
		secret.Set(base64.StdEncoding.EncodeToString([]byte(text)), "data", key)
	}
	if secret.Object("stringData") != nil {
		delete(secret, "stringData")
	}
	return nil
}
