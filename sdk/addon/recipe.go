package addon

import (
	"context"
	"encoding/json"

	"keelson.dev/keelson/sdk"
)

// Recipe describes an add-on that is one workload with no operator. F is what
// its objects depend on, of the running device.
type Recipe[F any] struct {
	Plugin string
	Files  []string
	// Workload is the one that the version gate reads. It is restarted when a
	// ConfigMap of the add-on changes.
	Workload sdk.Ref
	// Expect lists the other objects that Adjust relies on.
	Expect []sdk.Ref
	// Likely stands in for Observe while describing.
	Likely  F
	Observe func(ctx context.Context, host *sdk.Host) (F, error)
	// Adjust makes the plugin's changes to a copy of upstream's objects.
	Adjust func(objects []sdk.Object, facts F) ([]sdk.Object, error)
}

// ConfigAnnotation on a pod template changes with the add-on's ConfigMaps.
const ConfigAnnotation = "keelson.dev/config"

// Complete gives a component its objects, images and Render, and returns it
// as [Failed] would if that cannot be done.
func (r Recipe[F]) Complete(setup *sdk.Setup, config Config, component sdk.Component) ([]sdk.Component, error) {
	component.Scope = sdk.ClusterScope
	release, upstream, err := r.read(setup, config)
	if err != nil {
		return Failed(err, component)
	}
	if component.Objects, err = r.build(release, upstream, r.Likely); err != nil {
		return Failed(err, component)
	}
	component.Images = Images(component.Objects)
	component.Render = func(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
		if err := release.Gate(ctx, host, r.Workload); err != nil {
			return nil, err
		}
		if r.Observe == nil {
			return r.build(release, upstream, r.Likely)
		}
		facts, err := r.Observe(ctx, host)
		if err != nil {
			return nil, err
		}
		return r.build(release, upstream, facts)
	}
	return []sdk.Component{component}, nil
}

func (r Recipe[F]) read(setup *sdk.Setup, config Config) (*Release, []sdk.Object, error) {
	release, err := config.Open(setup, r.Plugin)
	if err != nil {
		return nil, nil, err
	}
	release.SkipsMinors = true // with no operator there is nothing to migrate
	objects, err := release.Read(r.Files...)
	if err != nil {
		return nil, nil, err
	}
	PinTags(objects, release.Version.Tag())
	return release, objects, release.Expect(objects, append([]sdk.Ref{r.Workload}, r.Expect...)...)
}

func (r Recipe[F]) build(release *Release, upstream []sdk.Object, facts F) ([]sdk.Object, error) {
	objects, err := r.Adjust(Clone(upstream), facts)
	if err != nil {
		return nil, err
	}
	if objects, err = release.Finish(objects); err != nil {
		return nil, err
	}
	var settings []sdk.Object
	for _, object := range objects {
		if object.String("kind") == "ConfigMap" {
			settings = append(settings, object.Object("data"))
		}
	}
	text, err := json.Marshal(settings)
	if workload := Find(objects, r.Workload.Kind, r.Workload.Name); workload != nil {
		workload.Set(sdk.Fingerprint(text)[:16], "spec", "template", "metadata", "annotations", ConfigAnnotation)
	}
	return objects, err
}

// ConfigMap names one in a namespace.
func ConfigMap(namespace, name string) sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: namespace, Name: name}
}

// SetJSON writes a value to a key of a ConfigMap. JSON is also YAML.
func SetJSON(configMap sdk.Object, key string, value sdk.Object) error {
	text, err := json.MarshalIndent(value, "", "  ")
	configMap.Set(string(text)+"\n", "data", key)
	return err
}
