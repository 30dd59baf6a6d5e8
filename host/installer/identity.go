package installer

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Identity is what tells a device from others.
type Identity struct{ Serials, MACs []string }

// placeholder matches in lower case, with only the letters and digits left.
var placeholder = regexp.MustCompile(`^(|0+|f+|x+|0?1234567890?|0123456789abcdef|` +
	`tobefilled.*|tobesetby.*|default(string)?|not(specified|applicable|available|present|settable|set)|` +
	`na|none|null|unknown|invalid|empty|oem|tbd|(system|chassis|(base)?board|type\d(board|chassis)?)?serial(number)?)$`)

var punctuation = regexp.MustCompile(`[^a-z0-9]`)

// IsPlaceholder says whether a serial number is what firmware reports when its maker has set none.
func IsPlaceholder(serial string) bool {
	return placeholder.MatchString(punctuation.ReplaceAllString(strings.ToLower(serial), ""))
}

// readIdentity takes the contents of /sys.
func readIdentity(sys fs.FS) (id Identity) {
	for _, file := range []string{
		"class/dmi/id/product_serial", "class/dmi/id/board_serial", "class/dmi/id/chassis_serial",
		"firmware/devicetree/base/serial-number",
	} {
		if serial := attribute(sys, file); !IsPlaceholder(serial) && !slices.Contains(id.Serials, serial) {
			id.Serials = append(id.Serials, serial)
		}
	}
	cards, _ := fs.Glob(sys, "class/net/*/device") // the pattern is valid
	for _, card := range cards {
		const random = "1"
		mac := attribute(sys, path.Dir(card), "address")
		if strings.Trim(mac, "0:") != "" && attribute(sys, path.Dir(card), "addr_assign_type") != random {
			id.MACs = append(id.MACs, mac)
		}
	}
	return id
}

// attribute is empty if the kernel does not have it.
func attribute(sys fs.FS, elements ...string) string {
	text, _ := fs.ReadFile(sys, path.Join(elements...))
	return strings.Trim(string(text), " \t\n\x00")
}

func (id Identity) String() string {
	list := func(items []string) string { return cmp.Or(strings.Join(items, ", "), "none") }
	return fmt.Sprintf("serial number: %s; MAC address: %s", list(id.Serials), list(id.MACs))
}

// shared returns a serial number or MAC address that the device has too, or "".
func (id Identity) shared(d Device) string {
	if slices.ContainsFunc(id.Serials, func(serial string) bool { return strings.EqualFold(serial, d.Serial) }) {
		return d.Serial
	}
	for _, mac := range d.MACs {
		if slices.Contains(id.MACs, mac) {
			return mac
		}
	}
	return ""
}

// among returns the one device that has this identity.
func (id Identity) among(devices []Device) (Device, error) {
	const wayOut = "in the spreadsheet, run `keelson-image site new` and build the stick again"
	var found Device
	var matches []string
	for _, d := range devices {
		if by := id.shared(d); by != "" {
			found, matches = d, append(matches, d.Name+" by "+by)
		}
	}
	switch len(matches) {
	case 0:
		return Device{}, fmt.Errorf("the stick has no drop-in for this device (%s); put one of these %s", id, wayOut)
	case 1:
		return found, nil
	}
	return Device{}, fmt.Errorf("this device is both %s; correct the rows %s", strings.Join(matches, " and "), wayOut)
}
