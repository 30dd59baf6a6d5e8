// Package sheet reads a table from a CSV file, as spreadsheets save it in any locale.
package sheet

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// maxRows limits the rows below the header.
const maxRows = 50_000

// Sheet is a table without its empty rows.
type Sheet struct {
	File   string
	Header Row
	Rows   []Row
}

// Row has at least as many cells as the header.
type Row []Cell

// Cell is one field.
type Cell struct {
	// Text has no space at either end, unless it is Literal.
	Text string
	// Literal says that the field was ="Text", which spreadsheets leave alone.
	Literal bool
	// Line is the file's, and Row the spreadsheet's. They differ below a cell with a line break.
	Line, Row int
	// Column counts from 0.
	Column int
}

// Empty says whether the cell has no value, not even an empty text.
func (c Cell) Empty() bool { return c.Text == "" && !c.Literal }

// Name is the spreadsheet's for the cell, such as C12.
func (c Cell) Name() string {
	letters := ""
	for n := c.Column; n >= 0; n = n/26 - 1 {
		letters = string(rune('A'+n%26)) + letters
	}
	return fmt.Sprint(letters, c.Row)
}

// Read finds the header by the name of a column that every such table has. codePage, which may be empty, is the
// encoding of a file that is not Unicode. Without it, [Cell.Damage] reports the cells that depend on it.
func Read(file, codePage, column string) (Sheet, error) {
	text, err := readText(file, codePage)
	if err != nil {
		return Sheet{}, err
	}
	separators, skipped := []rune(",;\t|"), 0
	if hint := separatorHint.FindSubmatch(text); hint != nil {
		separators, skipped, text = bytes.Runes(hint[1]), 1, text[len(hint[0]):]
	}
	// The name alone in its row may be a title, so it is the header only if there is no other.
	for _, fewest := range []int{2, 1} {
		for _, separator := range separators {
			rows, err := parser{file, text, separator, skipped}.rows()
			at := slices.IndexFunc(rows, func(row Row) bool { return row.filled() >= fewest && row.has(column) })
			if at >= 0 {
				s := Sheet{File: file, Header: rows[at]}
				return s, errors.Join(s.checkTitles(rows[:at]), s.add(rows[at+1:]), err)
			}
		}
	}
	return Sheet{}, fmt.Errorf("%s:1: no header found; the first row must name the columns, %q among them, "+
		"with commas, semicolons or tabs between them", file, column)
}

// separatorHint is a first line that tells Excel the separator. Other programs save it as a row.
var separatorHint = regexp.MustCompile(`(?i)^"?sep=([^"\n])"?[,;\t ]*\n`)

// checkTitles keeps rows that a sort has put above the header from being passed over.
func (s Sheet) checkTitles(rows []Row) error {
	for _, row := range rows {
		if row.filled() > 1 && !strings.HasPrefix(row[0].Text, "#") {
			return fmt.Errorf("%s:%d: this row is above the header in line %d, where only a title of one cell may be; "+
				"move the header to the top", s.File, row[0].Line, s.Header[0].Line)
		}
	}
	return nil
}

func (s *Sheet) add(rows []Row) error {
	for _, row := range rows {
		for last := row[len(row)-1]; len(row) < len(s.Header); {
			row = append(row, Cell{Line: last.Line, Row: last.Row, Column: len(row)})
		}
		// Sheets that were pasted together repeat their header.
		if !slices.EqualFunc(row[:len(s.Header)], s.Header, func(a, b Cell) bool { return a.Text == b.Text }) {
			s.Rows = append(s.Rows, row)
		}
	}
	if len(s.Rows) > maxRows {
		return fmt.Errorf("%s: the file has more than the limit of %d rows; split it", s.File, maxRows)
	}
	return nil
}

func (r Row) filled() (count int) {
	for _, cell := range r {
		if !cell.Empty() {
			count++
		}
	}
	return count
}

func (r Row) has(name string) bool {
	return slices.ContainsFunc(r, func(c Cell) bool { return strings.EqualFold(c.Text, name) })
}

type parser struct {
	file      string
	text      []byte
	separator rune
	// skipped counts the file's lines before text.
	skipped int
}

func (p parser) reader(text []byte) *csv.Reader {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = p.separator, -1, !unicode.IsSpace(p.separator)
	return reader
}

// rows returns those that come before an error, too.
func (p parser) rows() (rows []Row, _ error) {
	reader, breaks := p.reader(p.text), 0
	for len(rows) <= 2*maxRows {
		start := reader.InputOffset()
		fields, err := reader.Read()
		lineOf := func(field int) int { line, _ := reader.FieldPos(field); return line }
		bad, isBad := errors.AsType[*csv.ParseError](err)
		if isBad && errors.Is(err, csv.ErrBareQuote) && bad.Line == bad.StartLine {
			// Google Sheets quotes nothing in a file with tabs. The leniency is for this line alone,
			// since it would let an unclosed quote swallow the rows that follow.
			lenient := p.reader(bytes.TrimSuffix(p.text[start:reader.InputOffset()], []byte("\n")))
			lenient.LazyQuotes, lineOf = true, func(int) int { return bad.Line }
			fields, err = lenient.Read()
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil && isBad {
			return rows, fmt.Errorf(`%s:%d: a quoted cell in this row is not closed, or goes on after its closing quote; `+
				`inside quotes, write each " twice`, p.file, bad.StartLine+p.skipped)
		} else if err != nil {
			return rows, fmt.Errorf("%s: %w", p.file, err)
		}
		row, number := make(Row, len(fields)), lineOf(0)-breaks
		for i, field := range fields {
			row[i] = Cell{Line: lineOf(i) + p.skipped, Row: number, Column: i}
			row[i].Text, row[i].Literal = clean(field)
			breaks += strings.Count(field, "\n")
		}
		for len(row) > 0 && row[len(row)-1].Empty() {
			row = row[:len(row)-1]
		}
		if len(row) > 0 {
			rows = append(rows, row)
		}
	}
	return rows, nil
}

func clean(field string) (text string, literal bool) {
	// Cf has the invisible characters that come with text pasted from a web page.
	text = strings.TrimFunc(field, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
	if len(text) >= 3 && strings.HasPrefix(text, `="`) && strings.HasSuffix(text, `"`) {
		return text[2 : len(text)-1], true
	}
	return text, false
}
