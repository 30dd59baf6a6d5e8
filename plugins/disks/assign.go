package disks

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"keelson.dev/keelson/plugins/internal/datadisk"
	"keelson.dev/keelson/plugins/internal/luks"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// drive is a device and what was found on it.
type drive struct {
	device
	contents
	// mountedAs names the data disk at whose mount point it is.
	mountedAs string
	// unusable follows "is". Such a drive's contents are not known.
	unusable string
}

func (d drive) String() string { return d.device.String() }

func (d drive) is(other drive) bool { return d.Name == other.Name }

// survey is all that decides which disk a name gets.
type survey struct {
	config
	host    *sdk.Host
	records records
	drives  []drive
	// encrypts is true if the persistent partition is encrypted, and so can keep the disks' key.
	encrypts  bool
	partition luks.Volume
}

func (m manager) survey(ctx context.Context, host *sdk.Host, v view) (survey, error) {
	s := survey{config: m.config, host: host, records: v.records}
	s.partition, s.encrypts = luks.Partition(host, v.mounts)
	devices, err := listDrives(ctx, host)
	for _, found := range devices {
		d := drive{device: found, mountedAs: v.nameOf(found)}
		var unreadable error
		switch user := found.user(); {
		case user != "" && d.mountedAs == "":
			d.unusable = user
		case found.ReadOnly:
			d.unusable = "write-protected"
		case found.Size < int64(smallest):
			d.unusable = "too small"
		default:
			d.contents, unreadable = readContents(ctx, host, found)
		}
		if unreadable != nil {
			d.contents, d.unusable = contents{}, fmt.Sprintf("unreadable (%v)", unreadable)
		}
		d.destroyed = d.destroyed && d.mountedAs == "" // it is in use until the reset's reboot
		s.drives = append(s.drives, d)
	}
	return s, cmp.Or(err, ctx.Err())
}

func (s survey) where(is func(drive) bool) []drive {
	return slices.DeleteFunc(slices.Clone(s.drives), func(d drive) bool { return d.unusable != "" || !is(d) })
}

// own finds the name's filesystem. There is more than one only if a disk was cloned, or came from another device.
func (s survey) own(disk string) []drive {
	return s.where(func(d drive) bool {
		if r, known := s.records[disk]; known {
			return d.uuid() == r.UUID && d.note.UUID != r.UUID
		}
		return madeFor(d.uuid(), disk) && d.note.UUID != d.uuid() && s.Data[disk].matches(s.host, d.device)
	})
}

func (s survey) unfinished(disk string) []drive {
	return s.where(func(d drive) bool { return d.isUnfinished(disk) && d.mountedAs == "" })
}

// ownerOf names the configured disk that a drive is, if it is one.
func (s survey) ownerOf(d drive) string {
	for _, disk := range slices.Sorted(maps.Keys(s.Data)) {
		if d.mountedAs == disk || slices.ContainsFunc(slices.Concat(s.own(disk), s.unfinished(disk)), d.is) {
			return disk
		}
	}
	return ""
}

// id is what a name's wipe calls a drive. It changes with the drive's contents, so it erases only what was seen. It
// also changes with each wipe and each disk that the name gets, so it works once.
func (s survey) id(d drive, disk string) string {
	r := s.records[disk]
	return sdk.Fingerprint([]byte(d.digest), fmt.Appendln(nil, d.Size, d.Serial, r.UUID, len(r.Wiped)))[:12]
}

// toWipe finds what the name's wipe names. A path never names a disk that Keelson has made, under any name: the
// config that had it wiped the first time is still there when the records are lost, or the table is renamed.
func (s survey) toWipe(disk string) []drive {
	w := s.Data[disk]
	if s.records[disk].hasSpent(w.Wipe) {
		return nil
	}
	return s.where(func(d drive) bool {
		byPath := path.IsAbs(w.Wipe) && d.isAt(s.host, w.Wipe) && !slices.ContainsFunc(d.signatures, signature.isKeelsons)
		return (byPath || s.id(d, disk) == w.Wipe) && w.matches(s.host, d.device) && s.ownerOf(d) == ""
	})
}

func (s survey) isNamedForWiping(d drive) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(s.Data)), func(disk string) bool {
		return slices.ContainsFunc(s.toWipe(disk), d.is)
	})
}

// takesBlank is false once the name has had a disk. That may only be late, and its data must not give way to nothing.
func (s survey) takesBlank(disk string) bool {
	_, known := s.records[disk]
	return !known && len(s.own(disk))+len(s.unfinished(disk))+len(s.toWipe(disk)) == 0
}

// blankFor shares the blank drives out among the names, so that one that could take any leaves another its only fit.
func (s survey) blankFor(disk string) (drive, bool) {
	blank := s.where(func(d drive) bool { return d.isBlank() && !s.isNamedForWiping(d) })
	slices.SortStableFunc(blank, func(a, b drive) int { return cmp.Compare(b.Size, a.Size) })
	taker := map[int]string{}
	var place func(name string, tried map[int]bool) bool
	place = func(name string, tried map[int]bool) bool {
		// A drive that is free comes before one whose taker would have to move.
		for _, wantsFree := range []bool{true, false} {
			for i, d := range blank {
				if tried[i] || (taker[i] == "") != wantsFree || !s.Data[name].matches(s.host, d.device) {
					continue
				}
				if tried[i] = true; wantsFree || place(taker[i], tried) {
					taker[i] = name
					return true
				}
			}
		}
		return false
	}
	for _, name := range slices.Sorted(maps.Keys(s.Data)) {
		if s.takesBlank(name) {
			place(name, map[int]bool{})
		}
	}
	for i, name := range taker {
		if name == disk {
			return blank[i], true
		}
	}
	return drive{}, false
}

// awaited says what a name without a disk waits for, and why the drives that fit it will not do.
func (s survey) awaited(disk string) string {
	w := s.Data[disk]
	text := fmt.Sprintf("a blank %s to mount at %s", w, datadisk.MountPoint(disk))
	if r, known := s.records[disk]; known {
		text = fmt.Sprintf("the data disk %s (%s), which is missing", disk, r.Identity)
	}
	for _, d := range s.drives {
		switch {
		case !w.matches(s.host, d.device) || s.ownerOf(d) != "":
		case d.unusable != "":
			text += fmt.Sprintf("; %s is %s", d, d.unusable)
		default:
			text += fmt.Sprintf("; %s has %s on it, and wipe = %q would erase and use it", d, d.contents, s.id(d, disk))
		}
	}
	return text
}

func ambiguous(drives []drive, what string) string {
	return fmt.Sprintf("all but one of %s to be unplugged: each is %s", kubeobject.Enumerate(drives), what)
}
