package site

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/host/installer"
	"keelson.dev/keelson/image/internal/sheet"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// device is one row. A field whose cell is empty or bad is zero.
type device struct {
	bootstrap.PlannedNode
	site, serial string
	macs         []string
	settings     []setting

	row sheet.Row
	// cells has those of the columns that are not keys.
	cells map[columnKind]sheet.Cell
	// unplanned says that the row's name or role cannot be used.
	unplanned bool
	// content is the finished drop-in.
	content []byte
}

// setting is a cell of a keyColumn. Its value is nil if the cell is bad.
type setting struct {
	column
	cell  sheet.Cell
	value any
}

// cell stands for the whole row if there is no such column.
func (d *device) cell(kind columnKind) sheet.Cell {
	if cell, ok := d.cells[kind]; ok {
		return cell
	}
	return wholeRow(d.row[0])
}

// file is the drop-in's path in the folder.
func (d *device) file() string { return path.Join(d.site, d.Name+".toml") }

func (p *provisioner) readDevices() (devices []*device) {
	at := slices.IndexFunc(p.columns, func(c column) bool { return c.kind == siteColumn })
	for _, row := range p.sheet.Rows {
		if isComment(row[at]) || (isComment(row[0]) && p.columns[0].kind != notesColumn) {
			continue
		}
		d := &device{row: row, cells: map[columnKind]sheet.Cell{}}
		for i, cell := range row {
			c := column{kind: unnamedColumn}
			if i < len(p.columns) {
				c = p.columns[i]
			}
			if err := d.read(c, cell); err != nil {
				p.fail(cell, "%v", err)
				d.unplanned = d.unplanned || c.kind == siteColumn || c.kind == nodeColumn || c.kind == roleColumn
			}
		}
		devices = append(devices, d)
	}
	return devices
}

func (d *device) read(c column, cell sheet.Cell) (err error) {
	if c.kind != keyColumn {
		d.cells[c.kind] = cell
	}
	switch {
	case c.kind == siteColumn && cell.Empty():
		return errors.New("every row needs its site, also where cells are merged; to leave a row out, start it with #")
	case c.kind == notesColumn, cell.Empty():
		return nil
	case c.kind == unnamedColumn:
		return errors.New("the column has no name; give it one, or put quotes around a cell that contains the separator")
	case c.kind == keyColumn:
		s := setting{column: c, cell: cell}
		if err = cell.Damage(); err == nil {
			s.value, err = readValue(c.key, cell)
		}
		d.settings = append(d.settings, s)
		return err
	}
	return cmp.Or(cell.Damage(), d.readOwn(c.kind, cell))
}

func (d *device) readOwn(kind columnKind, cell sheet.Cell) (err error) {
	dashed := betweenWords.ReplaceAllString(strings.ToLower(cell.Text), "-")
	switch kind {
	case siteColumn:
		if total.MatchString(dashed) && !cell.Literal {
			return errors.New("this looks like a row of totals; remove it, or start it with #")
		}
		d.site, err = readName(cell, dashed)
	case nodeColumn:
		d.Name, err = readName(cell, strings.ToLower(cell.Text))
	case roleColumn:
		d.Role, err = bootstrap.ParseRole(dashed)
	case addressColumn:
		d.Address, err = readAddress(cell)
	case serialColumn:
		d.serial, err = readSerial(cell)
	case macColumn:
		d.macs, err = readMACs(cell)
	}
	return err
}

var (
	total      = regexp.MustCompile(`^((grand-|sub-?)?total|sum|summe|gesamt|gesamtergebnis|ergebnis|totale|totaal):?$`)
	digits     = regexp.MustCompile(`^\d+$`)
	date       = regexp.MustCompile(`^\d\d?[/.]\d\d?[/.](19|20)\d\d$`)
	macAddress = regexp.MustCompile(`(?i)^([0-9a-f]{2}[:.-]?){5}[0-9a-f]{2}$`)
	betweenMAC = regexp.MustCompile(`[,;\s\p{Z}]+`)

	errNumber = errors.New("the spreadsheet seems to have taken it for a number; " + sheet.RetypeAdvice)
	errDate   = errors.New("the spreadsheet has turned it into a date; " + sheet.RetypeAdvice)
)

func readName(cell sheet.Cell, name string) (string, error) {
	if date.MatchString(name) {
		return "", errDate
	}
	if node, err := ParseNode(name + "=worker"); err != nil || node.Name != name {
		return "", fmt.Errorf("%q is not a name of at most 63 letters from a to z, digits and dashes", cell.Text)
	}
	return name, nil
}

func readAddress(cell sheet.Cell) (netip.Addr, error) {
	address, err := netip.ParseAddr(cell.Text)
	switch {
	case err == nil:
		return address.Unmap(), nil
	case cell.Formatted(), digits.MatchString(cell.Text):
		return address, errNumber
	case strings.Contains(cell.Text, "/"):
		return address, errors.New("this column only tells the other nodes where this one is, and takes no prefix " +
			"length; to give it a static address, name the column plugins.network.ethernet.LINK.addresses")
	}
	return address, fmt.Errorf("%q is not an IP address, such as 192.168.1.10", cell.Text)
}

func readSerial(cell sheet.Cell) (string, error) {
	serial := strings.TrimPrefix(cell.Text, "'") // which tells a spreadsheet that digits are text
	switch {
	case cell.Formatted():
		return "", errNumber
	case date.MatchString(serial) && !cell.Literal:
		return "", errDate
	case strings.ContainsFunc(serial, func(r rune) bool { return r < ' ' || r > '~' }):
		return "", fmt.Errorf("%q has a character that no firmware reports; type it again", serial)
	case installer.IsPlaceholder(serial):
		return "", fmt.Errorf("%q is what many devices report in place of a serial number; "+
			"leave the cell empty, and give a MAC address", serial)
	}
	return serial, nil
}

// readMACs takes one for each of a device's cards, and returns them as Linux shows them.
func readMACs(cell sheet.Cell) (macs []string, _ error) {
	if cell.Formatted() || (digits.MatchString(cell.Text) && len(cell.Text) < 12) {
		return nil, errNumber
	}
	for _, text := range betweenMAC.Split(strings.Trim(cell.Text, "',;"), -1) {
		if !macAddress.MatchString(text) {
			return nil, fmt.Errorf("%q is not a MAC address, such as 02:ab:00:00:00:01", text)
		}
		mac, _ := hex.DecodeString(strings.NewReplacer(":", "", ".", "", "-", "").Replace(text)) // it has matched
		if mac[0]&1 == 1 || slices.Max(mac) == 0 {
			return nil, fmt.Errorf("%s is no card's own address; look for a typing mistake", text)
		}
		macs = append(macs, net.HardwareAddr(mac).String())
	}
	return macs, nil
}

// checkIdentities sees that a serial number or MAC address leads to one drop-in.
func (p *provisioner) checkIdentities(devices []*device) {
	first := map[string]sheet.Cell{}
	for _, d := range devices {
		for _, id := range d.entry().identities() {
			cell := d.cell(id.kind)
			if other, taken := first[id.String()]; taken {
				p.fail(cell, "%s is also in cell %s; each device needs its own", id.text, other.Name())
			} else {
				first[id.String()] = cell
			}
		}
	}
}
