package installer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk/private/blank"
)

// candidate is a disk that has been looked at.
type candidate struct {
	Disk
	contents
	// unfit says why not even a person may choose the disk.
	unfit string
}

// survey has the best disk first: flash before a hard disk, and then the smallest, which leaves the others for data.
type survey []candidate

func newSurvey(ctx context.Context, disks []Disk, needed int64) (s survey) {
	for _, disk := range disks {
		c := candidate{Disk: disk}
		var err error
		if disk.Size >= blank.EndSize {
			c.contents, err = readContents(ctx, disk)
		}
		switch {
		case err != nil:
			c.contents, c.unfit = contents{}, "cannot be read: "+err.Error()
		case disk.ReadOnly:
			c.unfit = "is write-protected"
		case disk.Size < needed:
			c.unfit = "is smaller than the " + gigabytes(needed) + " that this image needs"
		case disk.SectorSize != SectorSize:
			c.unfit = fmt.Sprintf("has sectors of %d bytes, and this image needs %d", disk.SectorSize, SectorSize)
		}
		s = append(s, c)
	}
	slowness := map[bool]int{true: 1}
	slices.SortStableFunc(s, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(slowness[a.Rotational], slowness[b.Rotational]), cmp.Compare(a.Size, b.Size))
	})
	return s
}

func (s survey) first(wanted func(candidate) bool) (Disk, bool) {
	if i := slices.IndexFunc(s, wanted); i >= 0 {
		return s[i].Disk, true
	}
	return Disk{}, false
}

func (s survey) installed() (Disk, bool) {
	return s.first(func(c candidate) bool { return c.state == isInstalled })
}

// unattended returns the disk to install on without asking. On an installed device, a blank disk is one for data.
func (s survey) unattended() (Disk, bool) {
	if _, found := s.installed(); found {
		return Disk{}, false
	}
	for _, wanted := range []state{isUnfinished, isBlank} {
		disk, found := s.first(func(c candidate) bool { return c.state == wanted && c.unfit == "" && !c.External })
		if found {
			return disk, true
		}
	}
	return Disk{}, false
}

// ordered returns the disk that a person's line gives up.
func (s survey) ordered(line string) (Disk, bool) {
	words := strings.Fields(strings.ToLower(line))
	return s.first(func(c candidate) bool { return c.unfit == "" && slices.Equal(words, []string{"erase", c.Name}) })
}

func (c candidate) String() string {
	text := "has " + c.kinds + " on it"
	switch {
	case c.state == isInstalled:
		text = "has Keelson on it"
	case c.unfit != "":
		text = c.unfit
	case c.state == isUnfinished:
		text = "has an unfinished installation on it"
	case c.state == isBlank && c.External:
		text = "is blank, but removable or external"
	case c.state == isBlank:
		text = "is blank"
	}
	return c.Disk.String() + " " + text
}

// waysOut is for a survey that has no disk to take unattended.
func (s survey) waysOut() string {
	text := "Waiting for a blank internal disk. Nothing was written."
	if disk, found := s.installed(); found {
		text = "Keelson is already installed on " + disk.Name + ". Take the stick out, and the device restarts."
	}
	if _, found := s.first(func(c candidate) bool { return c.unfit == "" }); found {
		text += "\nTo DESTROY what is on a disk and install there, type \"erase\", a space and its name, and press Enter."
	}
	return text
}
