package addon

import (
	"context"
	"encoding/json"

	"keelson.dev/keelson/sdk"
)

// Recipe describes an add-on that is one workload with no operator. F is whatever its objects need to know
// about the running device.
type Recipe[F any] struct {
	// Plugin is the plugin's name, and so that of its folder of manifests.
	Plugin string
	// Files names the manifests to read from the release's folder.
	Files []string
	// Workload is the Deployment or DaemonSet from which [Release.Gate] reads the installed version. It is
	// restarted when one of the add-on's ConfigMaps changes.
	Workload sdk.Ref
	// Expect lists the other objects that Adjust relies on.
	Expect []sdk.Ref
	// Likely is given to Adjust while describing, when the device cannot be observed yet.
	Likely F
	// Observe is called by each Render. If it is nil, Likely is used there too.
	Observe func(ctx context.Context, host *sdk.Host) (F, error)
	// Adjust makes the plugin's changes to a copy of upstream's objects.
	Adjust func(objects []sdk.Object, facts F) ([]sdk.Object, error)
}

// ConfigAnnotation on a pod template is a digest of the pod's configuration, so that a change restarts the
// pod.
const ConfigAnnotation = "keelson.dev/config"

// Complete gives a component its objects, images and Render, and returns it
// as [Failed] would if that cannot be done.
func (r Recipe[F]) Complete(setup *sdk.Setup, config Config, component sdk.Component) ([]sdk.Component, error) {
	component.Scope = sdk.ClusterScope
	release, upstream, err := config.Load(setup, r.Plugin, r.Files, append([]sdk.Ref{r.Workload}, r.Expect...)...)
	if err != nil {
		return Failed(err, component)
	}
	release.SkipsMinors = true // with no operator there is nothing to migrate
	PinTags(upstream, release.Version.Tag())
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
