package site

import (
	"maps"
	"slices"
	"strings"
)

// IndexFile is the name of the [Index] in a fleet's folder.
const IndexFile = "index.json"

// Index says which drop-in is for which device. It contains no secret.
type Index struct {
	// Devices are in the order of their drop-ins. No two have a serial number, in any case, or a MAC address in common.
	Devices []IndexEntry `json:"devices"`
}

// IndexEntry is one device.
type IndexEntry struct {
	// DropIn is SITE/NODE.toml.
	DropIn string `json:"dropIn"`
	Serial string `json:"serial,omitempty"`
	// MACs are in lower case, with colons.
	MACs []string `json:"macs,omitempty"`
}

func (d *device) entry() IndexEntry { return IndexEntry{d.file(), d.serial, d.macs} }

// identity is a serial number or a MAC address.
type identity struct {
	kind columnKind
	text string
}

func (i identity) String() string { return string(i.kind) + " " + strings.ToLower(i.text) }

func (e IndexEntry) identities() (all []identity) {
	if e.Serial != "" {
		all = append(all, identity{serialColumn, e.Serial})
	}
	for _, mac := range e.MACs {
		all = append(all, identity{macColumn, mac})
	}
	return all
}

// find returns a drop-in's entry, or an empty one.
func (x Index) find(dropIn string) IndexEntry {
	at, found := slices.BinarySearchFunc(x.Devices, dropIn, func(e IndexEntry, dropIn string) int {
		return strings.Compare(e.DropIn, dropIn)
	})
	if !found {
		return IndexEntry{}
	}
	return x.Devices[at]
}

// with returns the next index. It keeps, and returns as left, the other drop-ins that still exist.
// Such a drop-in loses its device if that is now in another row.
func (x Index) with(devices []*device, exists func(dropIn string) bool) (next Index, left []string) {
	entries, taken := map[string]IndexEntry{}, map[string]bool{}
	for _, d := range devices {
		entries[d.file()] = d.entry()
		for _, id := range d.entry().identities() {
			taken[id.String()] = true
		}
	}
	for _, old := range x.Devices {
		if _, listed := entries[old.DropIn]; listed || !exists(old.DropIn) {
			continue
		}
		if slices.ContainsFunc(old.identities(), func(id identity) bool { return taken[id.String()] }) {
			old = IndexEntry{DropIn: old.DropIn}
		}
		entries[old.DropIn], left = old, append(left, strings.TrimSuffix(old.DropIn, ".toml"))
	}
	for _, dropIn := range slices.Sorted(maps.Keys(entries)) {
		next.Devices = append(next.Devices, entries[dropIn])
	}
	return next, left
}
