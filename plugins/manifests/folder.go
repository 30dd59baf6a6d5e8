package manifests

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/manifests/internal/appstore"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// folder is a component whose place relative to the pod network is still open.
// A folder with stages is several of them.
type folder struct {
	name      string
	component sdk.Component
	// waitForNetwork is nil unless component.toml decides.
	waitForNetwork *bool
	// size is that of the component's objects as JSON.
	size int
	// outlined means that only Render has the objects in full.
	outlined bool
}

// reading is what one folder comes to.
type reading struct {
	stages []folder
	spec   spec
	// undeclared names what the device's config sets and the folder does not declare.
	undeclared []string
}

func (r reading) components() (components []sdk.Component) {
	for _, stage := range r.stages {
		components = append(components, stage.component)
	}
	return components
}

// readFolder reads an add-on's folder in the OS image or, given stored, that of another version.
func readFolder(setup *sdk.Setup, name string, c config, stored *storedVersion) reading {
	dir := path.Join(sdk.ManifestsDir, name)
	if stored != nil {
		// It never changes, so it is not watched.
		dir, setup = appstore.FolderPath(stored.ID()), &sdk.Setup{Root: setup.Root, Board: setup.Board}
	}
	objects, manifestErr := manifest.ReadDir(setup, dir)
	declared, specErr := readSpec(setup, dir)
	read := reading{spec: declared.spec}
	declared.spec = stored.limit(declared.spec)

	// A broken folder keeps what it can of its place in the graph, so that its
	// dependents wait for it instead of naming something unknown.
	whole := declared.component(name)
	if specErr != nil {
		whole = sdk.Component{
			Name: name, Provides: slices.DeleteFunc(declared.Provides, isInvalidName), BestEffort: !declared.Required,
		}
	}
	if objects != nil || manifestErr != nil {
		whole.Scope = sdk.ClusterScope
	}
	var components []sdk.Component
	err := errors.Join(specErr, manifestErr)
	if err == nil {
		at := site{folder: name, spec: declared.spec, values: c.Values[name], secrets: c.Secrets[name], stored: stored}
		components, err = at.describe(whole, objects, setup.Board)
		read.undeclared = at.undeclared()
	}
	if err != nil {
		whole.Invalid = declared.locate(err).Error()
		components = []sdk.Component{whole}
	}
	for _, component := range components {
		read.stages = append(read.stages, folder{
			name: name, component: component, waitForNetwork: declared.WaitForNetwork, size: sizeOf(component.Objects),
		})
	}
	return read
}

// describe returns the folder's components, with their objects and what follows from those.
func (s site) describe(whole sdk.Component, objects []sdk.Object, board sdk.Board) ([]sdk.Component, error) {
	objects, err := s.spec.patchInNamespace(objects)
	if err != nil {
		return nil, err
	}
	conditions, err := s.spec.conditions(objects)
	if err != nil {
		return nil, err
	}
	if !board.Images.Pull {
		useLocalImages(objects)
	}
	s.stored.pin(objects)
	s.schemas = schemas(kubeobject.Schemas(objects))
	digests, err := s.markRestarts(objects)
	if err != nil {
		return nil, err
	}
	stages, err := splitStages(objects)
	if err != nil {
		return nil, err
	}
	s.spec.addNamespace(stages)
	s.stored.fence(s.folder, stages)
	markLateWebhooks(stages)
	components := chain(whole, stages)
	for i, stage := range stages {
		if err := s.fill(&components[i], stage.objects, board.Node.Role); err != nil {
			return nil, err
		}
		s.markSecretRestarts(&components[i], digests, board.Node.Role)
		images := manifest.Images(stage.objects)
		if i == 0 {
			// A replacement outside a pod spec is still an image that an operator will run.
			listed := slices.AppendSeq(slices.Clone(s.spec.Images), maps.Values(s.spec.ReplaceImages))
			images = append(images, s.stored.awaited(listed)...)
		}
		slices.Sort(images)
		components[i].Images = slices.Compact(images)
	}
	for _, condition := range conditions {
		c := &components[stageFor(stages, condition.Object)]
		c.ReadyWhen = append(c.ReadyWhen, condition)
	}
	return components, s.stored.check(s.folder, components)
}

// useLocalImages keeps the kubelet from asking a registry for an image that the
// device carries, as it would for "Always", for ":latest" and for no tag at all.
func useLocalImages(objects []sdk.Object) {
	for _, object := range objects {
		for _, container := range manifest.Containers(object) {
			policy, image := container.String("imagePullPolicy"), path.Base(container.String("image"))
			floating := !strings.Contains(image, ":") || strings.HasSuffix(image, ":latest") ||
				strings.Contains(image, ":latest@")
			if policy == "Always" || (policy == "" && floating) {
				container["imagePullPolicy"] = "IfNotPresent"
			}
		}
	}
}
