package cluster

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/host/kube"
	"keelson.dev/keelson/host/kube/api"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// stretch makes it slow to guess a secret from a hash that every node can read.
const stretch = 100_000

// Definition is all that the nodes have to agree on about one component.
type Definition struct {
	Component sdk.Component
	Cluster   sdk.ClusterConfig
	// Table is the plugin's, if it counts, and Schema describes it.
	Table, Schema json.RawMessage
}

// Stamp condenses the definition.
func (d Definition) Stamp() (kube.Stamp, error) {
	var stamp kube.Stamp
	table, secret := d.sharedKeys()
	for _, object := range d.Component.Objects {
		secret = secret || api.IsSecret(object.Ref())
		if v := object.String("metadata", "annotations", addon.VersionAnnotation); stamp.Version == "" || older(stamp.Version, v) {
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
	text, err := json.Marshal([]any{table, d.Component.Objects, c.PodSubnet, c.ServiceSubnet, c.Domain, c.Endpoint})
	if err != nil {
		return stamp, fmt.Errorf("the objects of %s are not JSON: %w", d.Component.Name, err)
	}
	rounds := 1
	if secret {
		rounds = stretch
	}
	sum, err := pbkdf2.Key(sha256.New, string(text), []byte("keelson component "+d.Component.Name), rounds, 16)
	stamp.Config = hex.EncodeToString(sum)
	return stamp, err
}

// sharedKeys leaves out the keys that are tagged local, and those that only
// spell out their default.
func (d Definition) sharedKeys() (table map[string]json.RawMessage, secret bool) {
	var schema struct {
		Properties map[string]json.RawMessage `json:"properties"`
	}
	table = map[string]json.RawMessage{}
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
			secret = true
		}
	}
	return table, secret
}
