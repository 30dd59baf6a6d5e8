package plugintest

import (
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/lifecycle"
)

// Converge proves what every component must do: after an Apply, and once its
// workloads are up, it is ready, and a second Apply changes nothing. It returns
// the first Apply's writes.
func (d *Device) Converge(name string) []string {
	d.t.Helper()
	d.Writes()
	d.Apply(name)
	writes := d.Writes()
	d.Kube.MarkReady()
	if status := d.Check(name); status.Drifted {
		d.t.Fatalf("%s has drifted right after its Apply: %s", name, status.Message)
	} else if !status.Ready {
		d.t.Fatalf("%s is still waiting for %s", name, status.Message)
	}
	d.Apply(name)
	if again := d.Writes(); len(again) > 0 {
		d.t.Fatalf("a second Apply of %s must change nothing, but did: %s", name, strings.Join(again, ", "))
	}
	return writes
}

// Apply does as the host does: it calls the component's Apply, starts its
// services and applies its objects. Modules and images are taken as present.
func (d *Device) Apply(name string) {
	d.t.Helper()
	d.must("Apply of "+name, d.TryApply(name))
}

// TryApply is Apply for one that may fail.
func (d *Device) TryApply(name string) (err error) {
	d.t.Helper()
	component := d.applicable(name)
	d.TrackFiles(func() { err = lifecycle.Apply(d.Context, component, d.Host(), d.Kube.Set(name)) })
	return err
}

// Check does as the host does: it looks at the component's services, objects
// and conditions, calls its Check, and publishes the outputs of a ready one.
func (d *Device) Check(name string) sdk.Status {
	d.t.Helper()
	status, err := d.TryCheck(name)
	d.must("Check of "+name, err)
	return status
}

// TryCheck is Check for one that may return an error, because the state is unknown.
func (d *Device) TryCheck(name string) (status sdk.Status, err error) {
	d.t.Helper()
	component := d.applicable(name)
	ctx, readsChanged := d.NoteReads(d.Context)
	d.readOnly("Check of "+name, func() { status, err = lifecycle.Check(ctx, component, d.Host(), d.Kube.Set(name)) })
	outputs := d.lastCheck(name).outputs
	if status.Ready {
		d.publish(component, outputs, status.Outputs)
		outputs = status.Outputs
	}
	d.lastChecks.Store(name, lastCheck{outputs: outputs, readsChanged: readsChanged})
	return status, err
}

// CheckIsDue says whether the host would call the component's Check now: it has not been
// called yet, or something that it last read has changed. Use it to prove that a Check
// notices a change, which it does not if it reads a file other than through the host.
func (d *Device) CheckIsDue(name string) bool {
	changed := d.lastCheck(name).readsChanged
	return changed == nil || changed()
}

// lastCheck is what a component's last Check read, and what it published when it was last ready.
type lastCheck struct {
	outputs      map[string]string
	readsChanged func() bool
}

func (d *Device) lastCheck(name string) lastCheck {
	stored, _ := d.lastChecks.Load(name)
	last, _ := stored.(lastCheck)
	return last
}

// publish replaces a component's outputs.
func (d *Device) publish(component sdk.Component, old, outputs map[string]string) {
	for _, from := range append([]string{component.Name}, component.Provides...) {
		for key := range old {
			if _, kept := outputs[key]; !kept {
				d.Facts.DeleteOutput(from, key)
			}
		}
		for key, value := range outputs {
			d.Facts.SetOutput(from, key, value)
		}
	}
}

// Render returns the objects that the component would have applied now.
func (d *Device) Render(name string) []sdk.Object {
	d.t.Helper()
	objects, err := d.TryRender(name)
	d.must("Render of "+name, err)
	return objects
}

// TryRender is Render for one that may fail.
func (d *Device) TryRender(name string) (objects []sdk.Object, err error) {
	d.t.Helper()
	component := d.applicable(name)
	d.readOnly("Render of "+name, func() { objects, err = lifecycle.Objects(d.Context, component, d.Host()) })
	return objects, err
}

// Stop calls the component's Stop, if it has one.
func (d *Device) Stop(name string) {
	d.t.Helper()
	d.must("Stop of "+name, d.TryStop(name))
}

// TryStop is Stop for one that may fail.
func (d *Device) TryStop(name string) (err error) {
	d.t.Helper()
	if stop := d.applicable(name).Stop; stop != nil {
		d.TrackFiles(func() { err = stop(d.Context, d.Host()) })
	}
	return err
}

// Remove calls the component's Remove once, if it has one. When that reports
// ready, and this is no dry run, the component's objects are pruned.
func (d *Device) Remove(name string, removal sdk.Removal) sdk.Status {
	d.t.Helper()
	status, err := d.TryRemove(name, removal)
	d.must("Remove of "+name, err)
	return status
}

// TryRemove is Remove for one that may be refused.
func (d *Device) TryRemove(name string, removal sdk.Removal) (status sdk.Status, err error) {
	d.t.Helper()
	status = sdk.Ready()
	if remove := d.applicable(name).Remove; remove != nil {
		d.TrackFiles(func() { status, err = remove(d.Context, d.Host(), removal) })
	}
	if err == nil && status.Ready && !removal.DryRun {
		err = d.Kube.Set(name).Apply(d.Context, nil)
	}
	return status, err
}

// Guard returns the component's reason to refuse a disruption, or nil.
func (d *Device) Guard(name string, disruption sdk.Disruption) (refusal error) {
	d.t.Helper()
	if guard := d.applicable(name).Guard; guard != nil {
		d.TrackFiles(func() { refusal = guard(d.Context, d.Host(), disruption) })
	}
	return refusal
}

// applicable returns a component that the host would call.
func (d *Device) applicable(name string) sdk.Component {
	d.t.Helper()
	component := d.described(name)
	if component.NotApplicable != "" {
		d.t.Fatalf("the host would not call %s, which is not applicable: %s", name, component.NotApplicable)
	}
	if component.Invalid != "" {
		d.t.Fatalf("the host would not call %s, which is invalid: %s", name, component.Invalid)
	}
	return component
}
