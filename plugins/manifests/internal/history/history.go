// Package history decides which version of an app a cluster runs, and remembers which to go back to. A version from a
// bundle and one from an OS image are treated alike. It does no I/O. docs/apps.md has the rules.
package history

import (
	"cmp"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/appbundle"
	"keelson.dev/keelson/sdk/upgrade"
)

// maxRejected keeps a record small.
const maxRejected = 32

// Version is one version of an app. Its methods take nil for none.
type Version struct {
	// Manifest identifies the version, and leads to its files.
	Manifest appbundle.Blob `json:"manifest"`
	// Number is empty for an OS image's add-on that gives none.
	Number string `json:"number,omitempty"`
	// Key names the one that signed its bundle, and is empty for an OS image's add-on.
	Key string `json:"key,omitempty"`
	// Grant is the key's as it was at the install, so that no OS upgrade or fallback stops the app.
	Grant appbundle.Grant `json:"grant,omitzero"`
	// Irreversible means that nothing older may follow it, once it has been applied.
	Irreversible bool `json:"irreversible,omitempty"`
	// Components names its stages.
	Components []string `json:"components"`
	// Arch and Roles say which nodes need its container images. No roles means all.
	Arch  string     `json:"arch"`
	Roles []sdk.Role `json:"roles,omitempty"`
}

// ID is the checksum of the manifest.
func (v *Version) ID() string {
	if v == nil {
		return ""
	}
	return v.Manifest.SHA256
}

// Is says whether both are the same version, or both none.
func (v *Version) Is(other *Version) bool { return v.ID() == other.ID() }

// IsBundle is false for an OS image's add-on.
func (v *Version) IsBundle() bool { return v != nil && v.Key != "" }

// Confined says whether the version's grant limits it.
func (v *Version) Confined() bool { return v.IsBundle() && !v.Grant.Cluster }

// NewerThan takes a version without a number for older than any with one.
func (v *Version) NewerThan(other *Version) bool {
	switch {
	case v == nil || v.Number == "":
		return false
	case other == nil || other.Number == "":
		return true
	}
	order, _ := upgrade.Release{Version: v.Number}.Compare(upgrade.Release{Version: other.Number})
	return order > 0
}

// String returns the number, or else the start of the ID.
func (v *Version) String() string {
	if v == nil {
		return "none"
	}
	return cmp.Or(v.Number, "unnumbered-"+v.ID()[:min(8, len(v.ID()))])
}

// Record is what a cluster knows of one app. The zero value runs the OS image's add-on.
type Record struct {
	// Generation counts the changes.
	Generation int64 `json:"generation"`
	// Installed runs unless the OS image has a newer version.
	Installed *Version `json:"installed,omitempty"`
	// Standalone keeps an earlier OS image's version installed, although the image no longer has the app.
	Standalone bool `json:"standalone,omitempty"`
	// Ready is the last version that got ready, and Previous the one before it.
	Ready    *Version `json:"ready,omitempty"`
	Previous *Version `json:"previous,omitempty"`
	// Left is the version that was last rolled back or removed, until another is installed or gets ready.
	Left *Version `json:"left,omitempty"`
	// Failure is why Left was rolled back, unless someone asked. Without Left, it is why what runs is not ready.
	Failure string `json:"failure,omitempty"`
	// Rejected has the IDs of the versions that were rolled back. Only a person brings one back.
	Rejected []string `json:"rejected,omitempty"`
	Removed  bool     `json:"removed,omitempty"`
	// Components names all that may have objects in the cluster, whichever version they are of.
	Components []string `json:"components,omitempty"`
}

// Choose returns the version that is to run, given the one in a node's OS image. Either may be nil.
func (r Record) Choose(image *Version) *Version {
	switch {
	case r.Removed, image == nil && !r.Installed.IsBundle() && !r.Standalone:
		return nil
	case image == nil:
		return r.Installed
	case image.Is(r.Installed):
		return image
	case r.Rejects(image):
		return cmp.Or(r.Installed, r.Ready, image)
	case r.Installed.IsBundle() && !image.NewerThan(r.Installed):
		return r.Installed
	case r.Installed != nil && r.Installed.Irreversible && image.Number != "" && r.Installed.NewerThan(image):
		return r.Installed // the OS went back, and the app cannot
	}
	return image
}

// Rejects says whether a version was rolled back.
func (r Record) Rejects(v *Version) bool { return slices.Contains(r.Rejected, v.ID()) }

// Kept lists the versions whose files are worth their room. One that failed is the likely base of its fix.
func (r Record) Kept() []*Version {
	if r.Removed {
		return nil
	}
	return slices.DeleteFunc([]*Version{r.Installed, r.Ready, r.Previous, r.Left}, func(v *Version) bool { return v == nil })
}

// Leftovers names the components that the running version does not have.
func (r Record) Leftovers(running *Version) []string {
	return slices.DeleteFunc(slices.Clone(r.Components), func(name string) bool {
		return running != nil && slices.Contains(running.Components, name)
	})
}

// Install has a version run, even if the OS image has a newer one.
func (r *Record) Install(v, image *Version) {
	r.note(r.Choose(image))
	r.note(v)
	r.Installed, r.Standalone, r.Removed, r.Left, r.Failure = v, image == nil, false, nil, ""
	r.Rejected = slices.DeleteFunc(slices.Clone(r.Rejected), func(id string) bool { return id == v.ID() })
	if !r.Choose(image).Is(v) {
		r.reject(image)
	}
}

// Commit gives up the way back, before an irreversible version is applied.
func (r *Record) Commit(v *Version) {
	r.note(v)
	r.Installed, r.Ready, r.Previous = v, nil, nil
}

// MarkReady makes the running version the one to go back to.
func (r *Record) MarkReady(v *Version) {
	if v.Irreversible {
		r.Commit(v)
	}
	r.note(v)
	r.Ready, r.Previous, r.Left, r.Failure = v, r.Ready, nil, ""
	// A bundle that an OS release has overtaken stays installed for as long as the OS can go back to before that.
	if !r.Installed.Is(v) && (!r.Installed.IsBundle() || !r.Installed.Is(r.Previous)) {
		r.Installed = nil
	}
}

// Fallback returns the version that the running one would be rolled back to, or nil.
func (r Record) Fallback(running *Version) *Version {
	if running.Is(r.Ready) {
		return r.Previous
	}
	return r.Ready
}

// RollBack goes to the [Record.Fallback], which must exist. failure is empty if someone asked for it.
func (r *Record) RollBack(image *Version, failure string) {
	running := r.Choose(image)
	target := r.Fallback(running)
	if target.Is(r.Previous) {
		r.Ready, r.Previous = target, nil
	}
	r.Install(target, image)
	r.reject(running)
	r.Left, r.Failure = running, failure
}

// Remove has no version run, not even the OS image's.
func (r *Record) Remove(image *Version) {
	running := r.Choose(image)
	r.note(running)
	*r = Record{Generation: r.Generation, Removed: true, Left: running, Rejected: r.Rejected, Components: r.Components}
}

// Forget drops the components whose objects have been pruned.
func (r *Record) Forget(components []string) {
	r.Components = slices.DeleteFunc(slices.Clone(r.Components), func(name string) bool {
		return slices.Contains(components, name)
	})
}

func (r *Record) note(v *Version) {
	if v != nil {
		r.Components = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Components, v.Components))))
	}
}

func (r *Record) reject(v *Version) {
	if !r.Rejects(v) {
		r.Rejected = slices.Concat(r.Rejected[max(0, len(r.Rejected)+1-maxRejected):], []string{v.ID()})
	}
}
