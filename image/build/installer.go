package build

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"keelson.dev/keelson/host/installer"
	"keelson.dev/keelson/image/build/output"
	fleet "keelson.dev/keelson/image/build/site"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk/private/textfile"
	"keelson.dev/keelson/sdk/private/tomlfile"
)

// NoSites is the [Options.Sites] of an installer for any device, which gives it no drop-in.
const NoSites = "none"

// maxIndexSize is ample for the most rows that a spreadsheet may have.
const maxIndexSize = 64 << 20

// stickSites are the drop-ins that go on an installer stick.
type stickSites struct {
	dir     string
	devices []installer.Device
	files   tree.Tree
	// unknown are the drop-ins that are left out, since nothing identifies their devices.
	unknown []string
}

// addSites reads the folder that "site new --csv" has written, and checks it against the board.
func (b *Builder) addSites(ctx context.Context, opts Options) error {
	if opts.Format != Installer || opts.Sites == NoSites {
		return nil
	}
	sites, err := readSites(opts.Sites)
	if err != nil {
		return err
	}
	if n := len(sites.unknown); n > 0 {
		b.cache.Note(fmt.Sprintf("the stick leaves out the drop-ins whose devices have neither a serial number nor a "+
			"MAC address: %d, such as %s", n, sites.unknown[0]))
	}
	checker, err := NewDropInChecker(ctx, b.cache, opts)
	if err != nil {
		return err
	}
	defer checker.Close()
	for _, d := range sites.devices {
		file := filepath.Join(sites.dir, d.Name+".toml")
		if _, err := checker.Check(ctx, file, []byte(sites.files["/"+d.DropIn.Path].Text)); err != nil {
			return fmt.Errorf("%s does not suit this board: %w", file, err)
		}
	}
	b.sites = sites
	b.cache.Note(fmt.Sprintf("drop-ins on the stick: %d, from %s; keep it as secret as that folder",
		len(sites.devices), sites.dir))
	return nil
}

func readSites(dir string) (stickSites, error) {
	sites, indexFile := stickSites{dir: dir, files: tree.Tree{}}, filepath.Join(dir, fleet.IndexFile)
	if _, err := os.Stat(indexFile); errors.Is(err, fs.ErrNotExist) {
		return sites, fmt.Errorf("there is no %s; give --sites the folder that `keelson-image site new --csv` has "+
			"written, or %q to install on any device with no drop-in", indexFile, NoSites)
	}
	text, err := textfile.Read(os.DirFS(dir), fleet.IndexFile, indexFile, maxIndexSize)
	if err != nil {
		return sites, err
	}
	var index fleet.Index
	if err := json.Unmarshal(text, &index); err != nil {
		return sites, fmt.Errorf("%s is damaged; remove it, and run `keelson-image site new` again: %w", indexFile, err)
	}
	for _, entry := range index.Devices {
		if err := sites.add(entry); err != nil {
			return sites, err
		}
	}
	if len(sites.devices) == 0 {
		return sites, fmt.Errorf("no device in %s has a serial number or a MAC address; fill in the spreadsheet's "+
			"column serial or mac, and run `keelson-image site new` again", indexFile)
	}
	return sites, nil
}

func (s *stickSites) add(entry fleet.IndexEntry) error {
	device := installer.Device{Name: strings.TrimSuffix(entry.DropIn, ".toml"), Serial: entry.Serial, MACs: entry.MACs}
	if installer.IsPlaceholder(entry.Serial) && len(entry.MACs) == 0 {
		s.unknown = append(s.unknown, device.Name)
		return nil
	}
	content, err := textfile.Read(os.DirFS(s.dir), entry.DropIn, filepath.Join(s.dir, entry.DropIn), tomlfile.MaxSize)
	if err != nil {
		return fmt.Errorf("%w; run `keelson-image site new` again, which brings %s up to date", err, fleet.IndexFile)
	}
	device.DropIn, err = installer.Describe("sites/"+entry.DropIn, bytes.NewReader(content))
	s.devices = append(s.devices, device)
	s.files["/"+device.DropIn.Path] = tree.Node{Mode: 0o600, Text: string(content)}
	return err
}

// writeStick asks for a disk on which the device can upgrade.
func (b *Builder) writeStick(ctx context.Context, disk output.Disk, report Report, out *output.File) error {
	stored, err := b.storedImages()
	if err != nil {
		return err
	}
	plan := installer.Plan{
		Title:    b.Settings.Name + " " + b.Settings.Version,
		DiskSize: total(peak(report, stored, int64(b.Settings.Reserve))),
		Devices:  b.sites.devices,
	}
	return output.Stick{Plan: plan, DropIns: b.sites.files, Scratch: b.Scratch}.Convert(ctx, out.File, disk)
}
