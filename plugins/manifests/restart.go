package manifests

import (
	"cmp"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

// stretch makes it slow to guess a secret from its digest, which whoever can list pods can read.
const stretch = 100_000

// markRestarts gives each pod template a digest of the site's values and secrets that
// reach it through a ConfigMap or a Secret, so that its pods restart when one changes.
func (s site) markRestarts(objects []sdk.Object) error {
	if len(s.spec.Values)+len(s.secrets) == 0 {
		return nil
	}
	digests := map[sdk.Ref]string{}
	for _, object := range objects {
		if ref := object.Ref(); ref.APIVersion == "v1" && (ref.Kind == "ConfigMap" || ref.Kind == "Secret") {
			digest, err := s.digestOfInputs(object)
			if err != nil {
				return err
			}
			digests[source(object, ref.Kind, ref.Name)] = digest
		}
	}
	for _, object := range objects {
		var used []string
		for _, ref := range sourcesOf(object) {
			if digests[ref] != "" {
				used = append(used, digests[ref])
			}
		}
		// A Job is left out: its work is done, and must not be repeated.
		template := map[string]sdk.Object{
			"Pod": object, "Deployment": object.Object("spec", "template"),
			"StatefulSet": object.Object("spec", "template"), "DaemonSet": object.Object("spec", "template"),
		}[object.String("kind")]
		if template != nil && len(used) > 0 {
			slices.Sort(used)
			digest := sdk.Fingerprint([]byte(strings.Join(slices.Compact(used), " ")))[:32]
			template.Set(digest, "metadata", "annotations", manifest.RestartAnnotation)
		}
	}
	return nil
}

// digestOfInputs is empty for an object that holds nothing of the site's.
func (s site) digestOfInputs(object sdk.Object) (string, error) {
	inputs, fill := sdk.Object{}, s.filler(s.secrets, &open{})
	_, err := s.substitute(object, func(match string, inSecret bool) (any, error) {
		value, err := fill(match, inSecret)
		inputs[match] = value
		return value, err
	})
	maps.DeleteFunc(inputs, func(match string, value any) bool { return value == match })
	if err != nil || len(inputs) == 0 {
		return "", err
	}
	text, _ := json.Marshal(inputs) // they are text, numbers and booleans
	rounds := 1
	if object.String("kind") == "Secret" {
		rounds = stretch
	}
	sum, err := pbkdf2.Key(sha256.New, string(text), []byte("keelson folder "+s.folder), rounds, 16)
	return hex.EncodeToString(sum), err
}

func source(user sdk.Object, kind, name string) sdk.Ref {
	return sdk.Ref{Kind: kind, Namespace: cmp.Or(user.Ref().Namespace, "default"), Name: name}
}

// sourcesOf lists the ConfigMaps and Secrets that an object's pods read.
func sourcesOf(object sdk.Object) []sdk.Ref {
	var holders []sdk.Object
	for _, volume := range manifest.PodSpec(object).Objects("volumes") {
		holders = append(append(holders, volume), volume.Objects("projected", "sources")...)
	}
	for _, container := range manifest.Containers(object) {
		holders = append(holders, container.Objects("envFrom")...)
		for _, variable := range container.Objects("env") {
			holders = append(holders, variable.Object("valueFrom"))
		}
	}
	var refs []sdk.Ref
	for _, holder := range holders {
		for field, kind := range map[string]string{
			"configMap": "ConfigMap", "configMapRef": "ConfigMap", "configMapKeyRef": "ConfigMap",
			"secret": "Secret", "secretRef": "Secret", "secretKeyRef": "Secret",
		} {
			if name := cmp.Or(holder.String(field, "name"), holder.String(field, "secretName")); name != "" {
				refs = append(refs, source(object, kind, name))
			}
		}
	}
	return refs
}
