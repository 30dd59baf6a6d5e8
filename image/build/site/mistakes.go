package site

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/image/internal/sheet"
)

// mistake is in one cell, or in its whole row if the column is negative.
type mistake struct {
	at   sheet.Cell
	text string
}

func (p *provisioner) fail(at sheet.Cell, format string, args ...any) {
	p.mistakes = append(p.mistakes, mistake{at, fmt.Sprintf(format, args...)})
}

func wholeRow(cell sheet.Cell) sheet.Cell {
	cell.Column = -1
	return cell
}

// report lists the mistakes in the file's order.
func (p *provisioner) report() error {
	slices.SortStableFunc(p.mistakes, func(a, b mistake) int {
		return cmp.Or(a.at.Row-b.at.Row, a.at.Column-b.at.Column, strings.Compare(a.text, b.text))
	})
	var lines []error
	for _, m := range slices.Compact(p.mistakes) { // each node of a site finds the mistake in a cell that they share
		place := fmt.Sprint("row ", m.at.Row)
		if m.at.Column >= 0 {
			place = "cell " + m.at.Name()
		}
		if at := m.at.Column; at >= 0 && at < len(p.sheet.Header) && !p.sheet.Header[at].Empty() {
			place += " (" + strings.Join(strings.Fields(p.sheet.Header[at].Text), " ") + ")"
		}
		lines = append(lines, fmt.Errorf("%s:%d: %s: %s", p.sheet.File, m.at.Line, place, m.text))
	}
	return errors.Join(append(lines, errors.New("no drop-in was written"))...)
}

// blame puts each line of a checker's error at the cell whose key it names, or else at the row.
func (p *provisioner) blame(d *device, file string, err error) {
	inDropIn := regexp.MustCompile(regexp.QuoteMeta(file) + `(:\d+)?: `)
	for line := range strings.Lines(err.Error()) {
		at, text := wholeRow(d.cell(siteColumn)), inDropIn.ReplaceAllString(strings.TrimSpace(line), "")
		for _, s := range d.settings {
			if key := regexp.QuoteMeta(s.key.String()); regexp.MustCompile(key + `($|[^\w-])`).MatchString(text) {
				at, text = s.cell, regexp.MustCompile(`^`+key+`(\.\d+)?: `).ReplaceAllString(text, "")
				break
			}
		}
		// Where a dot separates thousands, 192.168.100.200 is a number.
		if at.Column >= 0 && digits.MatchString(at.Text) && len(at.Text) >= 10 && strings.Contains(text, "IP address") {
			text = errNumber.Error()
		}
		p.fail(at, "%s", text)
	}
}

// abridged lists the first few names.
func abridged(names []string) string {
	const most = 10
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
