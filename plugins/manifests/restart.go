package manifests

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

// inputs is a digest of the site's values and secrets in a ConfigMap or a Secret.
type inputs struct {
	digest string
	secret bool
}

// secretDigests has a digest for each workload that reads a secret of the site's.
// It stays in memory: whoever can read it can guess a short secret.
type secretDigests map[sdk.Ref]string

// markRestarts gives each pod template a digest of the site's values and secrets that
// reach it through a ConfigMap or a Secret, so that its pods restart when one changes.
// It returns the digests that cover a secret, which are for markSecretRestarts to add.
func (s site) markRestarts(objects []sdk.Object) (secretDigests, error) {
	if len(s.spec.Values)+len(s.secrets) == 0 {
		return nil, nil
	}
	digests, secretOnes := map[sdk.Ref]inputs{}, secretDigests{}
	for _, object := range objects {
		if ref := object.Ref(); ref.APIVersion == "v1" && (ref.Kind == "ConfigMap" || ref.Kind == "Secret") {
			digest, err := s.digestOfInputs(object)
			if err != nil {
				return nil, err
			}
			digests[source(object, ref.Kind, ref.Name)] = digest
		}
	}
	for _, object := range objects {
		var used []string
		secret := false
		for _, ref := range sourcesOf(object) {
			if read := digests[ref]; read.digest != "" {
				used, secret = append(used, read.digest), secret || read.secret
			}
		}
		template := podTemplate(object)
		if template == nil || len(used) == 0 {
			continue
		}
		slices.Sort(used)
		if digest := sdk.Fingerprint([]byte(strings.Join(slices.Compact(used), " ")))[:32]; secret {
			secretOnes[object.Ref()] = digest
		} else {
			template.Set(digest, "metadata", "annotations", manifest.RestartAnnotation)
		}
	}
	return secretOnes, nil
}

// podTemplate leaves out a Job: its work is done, and must not be repeated.
func podTemplate(object sdk.Object) sdk.Object {
	switch object.String("kind") {
	case "Pod":
		return object
	case "Deployment", "StatefulSet", "DaemonSet":
		return object.Object("spec", "template")
	}
	return nil
}

// markSecretRestarts has a filled component render each digest as an HMAC, under a key that
// is made once per cluster. A lost key is made anew, which only restarts the pods.
func (s site) markSecretRestarts(c *sdk.Component, digests secretDigests, role sdk.Role) {
	if !slices.ContainsFunc(c.Objects, func(object sdk.Object) bool { return digests[object.Ref()] != "" }) {
		return
	}
	key, filled := s.secret(""), *c
	key.store.Name = "keelson-restart-key." + s.folder
	c.Apply = func(ctx context.Context, host *sdk.Host) error {
		if filled.Apply != nil {
			if err := filled.Apply(ctx, host); err != nil {
				return err
			}
		}
		return key.ensure(ctx, host, nil)
	}
	c.Render = func(ctx context.Context, host *sdk.Host) (objects []sdk.Object, err error) {
		if objects = filled.Objects; filled.Render != nil {
			if objects, err = filled.Render(ctx, host); err != nil {
				return nil, err
			}
		}
		value, err := key.read(ctx, host)
		if err != nil {
			return nil, err
		}
		return digests.mark(objects, value), nil
	}
	if role != sdk.ControlPlane { // no other applies the set, or may read a Secret
		return
	}
	c.Check = func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
		if filled.Check != nil {
			if status, err := filled.Check(ctx, host); !status.Ready {
				return status, err
			}
		}
		return key.check(ctx, host)
	}
}

func (d secretDigests) mark(objects []sdk.Object, key string) []sdk.Object {
	objects = slices.Clone(objects)
	for i, object := range objects {
		if digest := d[object.Ref()]; digest != "" {
			mac := hmac.New(sha256.New, []byte(key))
			mac.Write([]byte(digest))
			objects[i] = object.Clone()
			podTemplate(objects[i]).Set(hex.EncodeToString(mac.Sum(nil)[:16]),
				"metadata", "annotations", manifest.RestartAnnotation)
		}
	}
	return objects
}

// digestOfInputs is empty for an object that contains none of the site's values or secrets.
func (s site) digestOfInputs(object sdk.Object) (inputs, error) {
	var used unfilled
	given, fill := sdk.Object{}, s.filler(s.secrets, &used)
	_, err := s.substitute(object, func(match string, inSecret bool) (any, error) {
		value, err := fill(match, inSecret)
		given[match] = value
		return value, err
	})
	maps.DeleteFunc(given, func(match string, value any) bool { return value == match })
	if err != nil || len(given) == 0 {
		return inputs{}, err
	}
	text, _ := json.Marshal(given) // they are text, numbers and booleans
	secret := slices.ContainsFunc(used.secrets, func(name string) bool { return s.secrets[name] != "" })
	return inputs{sdk.Fingerprint(text), secret}, nil
}

func source(user sdk.Object, kind, name string) sdk.Ref {
	return sdk.Ref{Kind: kind, Namespace: cmp.Or(user.Ref().Namespace, "default"), Name: name}
}

// sourcesOf lists the ConfigMaps and Secrets that an object's pods read.
func sourcesOf(object sdk.Object) []sdk.Ref {
	var references []sdk.Object
	for _, volume := range manifest.PodSpec(object).Objects("volumes") {
		references = append(append(references, volume), volume.Objects("projected", "sources")...)
	}
	for _, container := range manifest.Containers(object) {
		references = append(references, container.Objects("envFrom")...)
		for _, variable := range container.Objects("env") {
			references = append(references, variable.Object("valueFrom"))
		}
	}
	var refs []sdk.Ref
	for _, reference := range references {
		for field, kind := range map[string]string{
			"configMap": "ConfigMap", "configMapRef": "ConfigMap", "configMapKeyRef": "ConfigMap",
			"secret": "Secret", "secretRef": "Secret", "secretKeyRef": "Secret",
		} {
			if name := cmp.Or(reference.String(field, "name"), reference.String(field, "secretName")); name != "" {
				refs = append(refs, source(object, kind, name))
			}
		}
	}
	return refs
}
