package memhost

import (
	"encoding/json"
	"maps"
	"slices"

	"keelson.dev/keelson/sdk"
)

// Clone returns a device in the same state, with an empty log of writes and no
// observer. The two share their Root, and nothing else.
func (d *Device) Clone() *Device {
	defer d.core.lock()()
	c := &core{failures: maps.Clone(d.core.failures)}
	facts, kube, runtime, services, state := *d.Facts, *d.Kube, *d.Runtime, *d.Services, *d.State
	facts.core, kube.core, runtime.core, services.core, state.core = c, c, c, c, c
	facts.outputs, facts.contributions = maps.Clone(facts.outputs), slices.Clone(facts.contributions)
	kube.objects, kube.applied = cloneEach(kube.objects, sdk.Object.Clone), cloneEach(kube.applied, sdk.Object.Clone)
	kube.sets, kube.handlers, kube.streams = maps.Clone(kube.sets), maps.Clone(kube.handlers), maps.Clone(kube.streams)
	services.services = cloneEach(services.services, func(s *service) *service { return new(*s) })
	state.values = maps.Clone(state.values)
	return &Device{
		Root: d.Root, Facts: &facts, Kube: &kube, Runtime: &runtime, Services: &services, State: &state,
		Programs: &Programs{core: c, fakes: maps.Clone(d.Programs.fakes)}, core: c,
	}
}

func cloneEach[K comparable, V any](values map[K]V, clone func(V) V) map[K]V {
	cloned := make(map[K]V, len(values))
	for key, value := range values {
		cloned[key] = clone(value)
	}
	return cloned
}

// Contents returns the objects, the running services and the state, by name,
// for comparing two devices. It leaves out what only tells how they got there,
// such as resource versions.
func (d *Device) Contents() map[string]string {
	defer d.core.lock()()
	contents := map[string]string{}
	for _, object := range d.Kube.all() {
		for _, field := range []string{"uid", "resourceVersion", "generation"} {
			delete(object.Object("metadata"), field)
		}
		delete(object.Object("status"), "observedGeneration")
		text, _ := json.Marshal(object) // it was admitted as JSON
		contents[object.Ref().String()] = string(text)
	}
	for name, service := range d.Services.services {
		if service.Running {
			contents["running service "+name] = service.fingerprint
		}
	}
	for key, value := range d.State.values {
		contents["state "+key] = string(value)
	}
	return contents
}
