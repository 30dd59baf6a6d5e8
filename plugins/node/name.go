package node

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// awaited is a part of the device's identity that is not there yet.
type awaited string

func (a awaited) Error() string { return string(a) }

func (i identity) deriveName(host *sdk.Host) (string, error) {
	name := cmp.Or(i.template, hostname(host), "keelson-{mac}")
	if strings.Contains(name, "{mac}") {
		mac, err := i.mac(host)
		if err != nil {
			return "", err
		}
		name = strings.ReplaceAll(name, "{mac}", mac)
	}
	if strings.Contains(name, "{serial}") {
		serial, err := i.serial(host)
		if err != nil {
			return "", err
		}
		name = strings.ReplaceAll(name, "{serial}", serial)
	}
	return validName(name)
}

// hostname is empty for a machine that nobody has named.
func hostname(host *sdk.Host) string {
	name := readLine(host, "/proc/sys/kernel/hostname")
	if slices.Contains([]string{"(none)", "localhost", "localhost.localdomain"}, name) {
		return ""
	}
	return name
}

// mac is that of the node's interface or, if it has none, of the first card.
func (i identity) mac(host *sdk.Host) (string, error) {
	at, err := i.addresses.choose(host)
	if err != nil {
		return "", err
	}
	links := slices.DeleteFunc(slices.Clone(at.links), func(l link) bool {
		return l.kind != "device" && l.Name != i.addresses.board.Node.Interface
	})
	if own := slices.IndexFunc(at.links, func(l link) bool { return l.Name == at.Interface }); own >= 0 {
		links = slices.Insert(links, 0, at.links[own])
	}
	for _, link := range links {
		if len(bytes.Trim(link.HardwareAddr, "\x00")) > 0 {
			return hex.EncodeToString(link.HardwareAddr), nil
		}
	}
	return "", awaited("a network card, whose MAC address goes into the node's name")
}

// placeholderSerial matches what firmware reports when nobody filled it in.
var placeholderSerial = regexp.MustCompile(`(?i)^(|0+|0?123456789?|none|n/a|unknown|default string|` +
	`not (specified|applicable|available)|system serial number|to be filled.*)$`)

func (i identity) serial(host *sdk.Host) (string, error) {
	if i.serialFile != "" {
		if serial := readLine(host, i.serialFile); serial != "" {
			return serial, nil
		}
		return "", awaited("the serial number in " + i.serialFile)
	}
	for _, path := range []string{
		"/sys/class/dmi/id/product_serial",
		"/sys/class/dmi/id/board_serial",
		"/sys/firmware/devicetree/base/serial-number",
		"/sys/devices/soc0/serial_number",
	} {
		if serial := readLine(host, path); !placeholderSerial.MatchString(serial) {
			return serial, nil
		}
	}
	return "", awaited("a serial number, which the firmware does not give: " +
		"set plugins.node.serial_file, or use {mac} in node.name")
}

// readLine returns "" for a file that cannot be read.
func readLine(host *sdk.Host, path string) string {
	data, _ := os.ReadFile(host.Path(path))
	line, _, _ := strings.Cut(string(data), "\n")
	return strings.Trim(line, " \t\r\x00\ufeff")
}

var notInName = regexp.MustCompile(`[^a-z0-9-]+`)

// maxNameLength is that of a label's value: the name becomes kubernetes.io/hostname.
const maxNameLength = 63

// validName makes a DNS name of any text that has a letter or a digit. A long
// one ends in a hash, so that two devices stay apart.
func validName(text string) (string, error) {
	var labels []string
	for label := range strings.SplitSeq(strings.ToLower(text), ".") {
		if label = strings.Trim(notInName.ReplaceAllString(label, "-"), "-"); label != "" {
			labels = append(labels, label)
		}
	}
	name := strings.Join(labels, ".")
	if name == "" {
		return "", sdk.Permanent(fmt.Errorf("%q cannot be made into a node's name, "+
			"which needs a letter from a to z or a digit: set node.name", text))
	}
	if len(name) > maxNameLength {
		suffix := "-" + sdk.Fingerprint([]byte(name))[:8]
		name = strings.TrimRight(name[:maxNameLength-len(suffix)], ".-") + suffix
	}
	return name, nil
}
