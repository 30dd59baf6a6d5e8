package scope

import (
	"context"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// stretch makes it slow to guess a secret that a plugin has copied into an object that is no Secret.
const stretch = 100_000

// stamp returns the hash of this node's definition of the component.
func (c component) stamp(ctx context.Context) (kube.Stamp, error) {
	condensed, err := c.digest()
	if err != nil {
		return kube.Stamp{}, err
	}
	return c.sign(ctx, condensed, Duties(c.view))
}

// cachedDigest is good for as long as the graph that node is of. A digest is slow to make.
type cachedDigest struct {
	node   *graph.Node
	digest digest
}

func (c component) digest() (_ digest, err error) {
	stored, _ := c.digests.Load(c.node.Name)
	if cached, _ := stored.(cachedDigest); cached.node == c.node {
		return cached.digest, nil
	}
	settings := c.view.Config.Board.Cluster
	d := definition{Component: c.node.Component, Cluster: settings, Schema: c.view.Plugins[c.node.Plugin].Info.Schema}
	// The engine's table contains each node's own credentials.
	if c.node.Plugin != settings.Engine {
		if d.Table, err = c.view.Config.Table(c.node.Plugin, d.Schema); err != nil {
			return digest{}, err
		}
	}
	condensed, err := d.digest()
	if err == nil {
		c.digests.Store(c.node.Name, cachedDigest{c.node, condensed})
	}
	return condensed, err
}

// definition is all that the nodes have to agree on about one component.
type definition struct {
	Component sdk.Component
	Cluster   sdk.ClusterConfig
	// Table is the plugin's, if it counts, and Schema describes it.
	Table, Schema json.RawMessage
}

// digest is a condensed definition. Its Stamp covers no secret, since every node can read a stamp and
// so could try guesses against it. [Coordinator.sign] adds them.
type digest struct {
	Stamp kube.Stamp
	// secrets is empty if there are none.
	secrets []byte
}

// digest condenses the definition.
func (d definition) digest() (digest, error) {
	var stamp kube.Stamp
	table, secrets := d.sharedKeys()
	objects, slow := slices.Clone(d.Component.Objects), len(secrets) > 0
	for i, object := range objects {
		if api.IsSecret(object.Ref()) {
			objects[i], slow = withoutData(object, secrets), true
		}
		v := object.String("metadata", "annotations", addon.VersionAnnotation)
		if stamp.Version == "" || older(stamp.Version, v) {
			stamp.Version = v
		}
	}
	var images []string
	for _, image := range d.Component.Images {
		images = append(images, sdk.Fingerprint([]byte(image))[:10])
	}
	slices.Sort(images)
	stamp.Images = strings.Join(slices.Compact(images), " ")

	// The fields are named one by one, so that a release which adds one agrees with the last.
	c := d.Cluster
	text, err := json.Marshal([]any{
		table, objects, c.PodSubnets().String(), c.ServiceSubnets().String(), c.Domain, c.Endpoint,
	})
	if err != nil {
		return digest{}, fmt.Errorf("the objects of %s are not JSON: %w", d.Component.Name, err)
	}
	rounds := 1
	if slow {
		rounds = stretch
	}
	sum, err := pbkdf2.Key(sha256.New, string(text), []byte("keelson component "+d.Component.Name), rounds, 16)
	stamp.Config = hex.EncodeToString(sum)
	condensed := digest{Stamp: stamp}
	if err == nil && len(secrets) > 0 {
		condensed.secrets, err = json.Marshal([]any{d.Component.Name, secrets})
	}
	return condensed, err
}

// withoutData returns a copy of a Secret, whose content it puts among the secrets.
func withoutData(secret sdk.Object, secrets map[string]any) sdk.Object {
	rest := maps.Clone(secret)
	for _, field := range []string{"data", "stringData"} {
		if content := secret[field]; content != nil {
			secrets[secret.Ref().String()+" "+field] = content
			delete(rest, field)
		}
	}
	return rest
}

// sharedKeys leaves out the keys that are tagged local, and those that only
// spell out their default. Those that contain a secret it returns apart.
func (d definition) sharedKeys() (table map[string]json.RawMessage, secrets map[string]any) {
	var schema struct {
		Properties map[string]json.RawMessage `json:"properties"`
	}
	table, secrets = map[string]json.RawMessage{}, map[string]any{}
	_, _ = json.Unmarshal(d.Table, &table), json.Unmarshal(d.Schema, &schema) // either may be absent
	for key, value := range table {
		var property struct {
			Local   bool            `json:"x-local"`
			Default json.RawMessage `json:"default"`
		}
		_ = json.Unmarshal(schema.Properties[key], &property) // and so may this
		if property.Local || string(property.Default) == string(value) {
			delete(table, key)
		} else if strings.Contains(string(schema.Properties[key]), `"writeOnly"`) {
			secrets[key] = value
			delete(table, key)
		}
	}
	return table, secrets
}
