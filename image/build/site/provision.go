package site

import (
	"context"
	"fmt"
	"slices"
	"time"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/image/internal/sheet"
	"keelson.dev/keelson/sdk/private/settings"
)

// Checker knows a board as its plugins describe it.
type Checker interface {
	Keys() config.Keys
	// SiteWide says whether the nodes of a cluster must agree on a key.
	SiteWide(config.Key) bool
	// Awaited says whether a device waits until its drop-in sets a key.
	Awaited(config.Key) bool
	// Read returns the config of a device that has this drop-in, and asks no plugin about it.
	Read(file string, content []byte) (*config.Config, error)
	// Check returns the config of a device that has this drop-in. Its error has a line for each mistake.
	Check(ctx context.Context, file string, content []byte) (*config.Config, error)
}

// Fleet is the sites of one board, as a spreadsheet lists them with a row for each device.
type Fleet struct {
	// common is what all sites have. It has no nodes.
	common sitePlan
	sheet  sheet.Sheet
}

// Outcome says what [Fleet.Write] has done.
type Outcome struct {
	Sites int
	// New, Changed and Unchanged count drop-ins.
	New, Changed, Unchanged int
	// Notes say what the user has yet to do.
	Notes []string
}

// ReadFleet reads a CSV file. codePage, which may be empty, is its encoding if that is not Unicode.
// Of the options, it uses ConfigFile, KeyFiles and Stagger.
func ReadFleet(file, codePage string, opts Options) (f Fleet, err error) {
	if f.common.Stagger = opts.Stagger; opts.Stagger < 0 {
		return f, fmt.Errorf("--stagger must not be negative, and is %s", opts.Stagger)
	}
	if f.sheet, err = sheet.Read(file, codePage, string(siteColumn)); err != nil {
		return f, err
	}
	if !slices.ContainsFunc(f.sheet.Rows, func(row sheet.Row) bool { return !isComment(row[0]) }) {
		return f, fmt.Errorf("%s has no row below its header; add one for each device", file)
	}
	if err := f.common.readBoard(opts.ConfigFile); err != nil {
		return f, err
	}
	err = f.common.readKeys(opts.ConfigFile, opts.KeyFiles)
	return f, err
}

// Write makes dir/SITE/NODE.toml for each row, the lists for servers and the index. It changes nothing if any row
// is bad, never replaces a site's keys and deletes no drop-in. If it is killed, the next run finishes the job.
func (f Fleet) Write(ctx context.Context, dir string, checker Checker) (Outcome, error) {
	p := provisioner{Fleet: f, checker: checker, folder: &folder{dir: dir}, now: time.Now()}
	p.provisioned = checker.Keys().Provisioned()
	if p.readHeader(); len(p.mistakes) > 0 {
		return Outcome{}, p.report()
	}
	defer p.folder.close()
	if err := p.folder.open(); err != nil {
		return Outcome{}, err
	}
	devices := p.readDevices()
	p.checkIdentities(devices)
	sites := groupBySite(devices)
	for _, s := range sites {
		if p.draft(ctx, s); ctx.Err() != nil {
			return Outcome{}, ctx.Err()
		}
	}
	if len(p.mistakes) > 0 {
		return Outcome{}, p.report()
	}
	index, left := p.folder.index.with(devices, p.folder.has)
	if len(left) > 0 {
		p.note("%s no longer lists %s. Nothing was deleted.", f.sheet.File, abridged(left))
	}
	lists, err := p.serverLists(devices, left)
	if err != nil {
		return Outcome{}, err
	}
	outcome, err := p.folder.write(sites, lists, index)
	outcome.Notes = p.notes
	return outcome, err
}

// provisioner is one run of [Fleet.Write].
type provisioner struct {
	Fleet
	checker Checker
	folder  *folder
	now     time.Time
	// provisioned has the keys that plugins ask for, by plugin and key.
	provisioned map[string]map[string]settings.Provision

	columns  []column
	mistakes []mistake
	notes    []string
}

func (p *provisioner) note(format string, args ...any) {
	p.notes = append(p.notes, fmt.Sprintf(format, args...))
}
