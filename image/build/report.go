package build

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/image/internal/tree"
)

// Row is one thing that takes space.
type Row struct {
	Name  string
	Bytes int64
}

// Report says what takes the space.
type Report struct {
	// Content is by the size of the files.
	Content []Row
	// Image is the size of the tarball or the squashfs.
	Image int64
	// Slot is the size of each root slot, or zero if the layout is the integrator's.
	Slot int64
	// Peak is what an upgrade needs at once. It is empty unless the board declares its flash.
	Peak  []Row
	Flash int64
}

// keelsonRow names the row of Keelson's own files.
const keelsonRow = "Keelson"

// measure also fails if the image does not fit its slot or the flash. base is
// the Debian root, if there is one.
func (b *Builder) measure(format Format, base, image string) (Report, error) {
	content, err := b.contentRows(base)
	if err != nil {
		return Report{}, err
	}
	info, err := os.Stat(image)
	if err != nil {
		return Report{}, err
	}
	report := Report{Content: content, Image: info.Size(), Flash: int64(b.Settings.Flash)}
	if format.whole() {
		report.Slot = cmp.Or(int64(b.Settings.OS.SlotSize), defaultSlot(report.Image))
		if report.Image > report.Slot {
			return report, fmt.Errorf("the root takes %s and build.os.slot_size is %s; "+
				"take something out, or set build.os.compression to xz", mebibytes(report.Image), mebibytes(report.Slot))
		}
	}
	if report.Flash == 0 {
		return report, nil
	}
	stored, err := b.storedImages()
	if err != nil {
		return Report{}, err
	}
	report.Peak = peak(report, stored, int64(b.Settings.Reserve))
	return report, report.checkFlash()
}

func (b *Builder) contentRows(base string) ([]Row, error) {
	var rows []Row
	named := map[string]tree.Tree{
		keelsonRow: b.Parts.Keelson, "manifests": b.Parts.Manifests, "the board's files and plugins": b.Parts.Board,
	}
	for dest, node := range b.Parts.Programs {
		named["program "+filepath.Base(dest)] = tree.Tree{dest: node}
	}
	for name, files := range named {
		size, err := files.Size()
		if err != nil {
			return nil, err
		}
		rows = append(rows, Row{name, size})
	}
	for name, size := range b.images.Sizes {
		rows = append(rows, Row{"image " + name, size})
	}
	system, err := debianRows(base)
	rows = slices.DeleteFunc(append(rows, system...), func(r Row) bool { return r.Bytes == 0 })
	slices.SortFunc(rows, func(x, y Row) int { return cmp.Or(cmp.Compare(y.Bytes, x.Bytes), cmp.Compare(x.Name, y.Name)) })
	return rows, err
}

func debianRows(base string) ([]Row, error) {
	if base == "" {
		return nil, nil
	}
	debian, kernel := Row{Name: "Debian"}, Row{Name: "kernel and modules"}
	err := filepath.Walk(base, func(file string, info fs.FileInfo, err error) error {
		switch name := strings.TrimPrefix(file, base); {
		case err != nil || !info.Mode().IsRegular():
		case strings.HasPrefix(name, "/boot/") || strings.HasPrefix(name, "/usr/lib/modules/"):
			kernel.Bytes += info.Size()
		default:
			debian.Bytes += info.Size()
		}
		return err
	})
	return []Row{debian, kernel}, err
}

func total(rows []Row) (sum int64) {
	for _, row := range rows {
		sum += row.Bytes
	}
	return sum
}

func mebibytes(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }

// Print writes the report as tables.
func (r Report) Print(w io.Writer) error {
	var text strings.Builder
	table := func(title string, rows []Row, more ...Row) {
		fmt.Fprintf(&text, "\n%s\n", title)
		for _, row := range slices.Concat(rows, []Row{{"in all", total(rows)}}, more) {
			fmt.Fprintf(&text, "%14s  %s\n", mebibytes(row.Bytes), row.Name)
		}
	}
	written := []Row{{"as written", r.Image}}
	if r.Slot > 0 {
		written = []Row{{"compressed", r.Image}, {"a root slot", r.Slot}}
	}
	if len(r.Content) > 0 {
		table("What takes the space", r.Content, written...)
	}
	if len(r.Peak) > 0 {
		table("At the peak of an upgrade", r.Peak, Row{"the board's flash", r.Flash})
	}
	_, err := io.WriteString(w, text.String())
	return err
}
