package network

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

const interfacesDir = "/sys/class/net"

// modemKind is the interface of a mobile modem, which no table matches.
const modemKind kind = "modem"

// card is an interface that leads out of the device by itself.
type card struct {
	name, driver string
	kind         kind
	mac          macAddress
	// virtual is an SR-IOV function, which is usually meant for a pod.
	virtual bool
}

// usesDHCP says whether the image's own DHCP client would have taken the card.
func (c card) usesDHCP() bool { return c.kind == ethernetKind && isWiredName(c.name) && !c.virtual }

func isWiredName(name string) bool {
	return strings.HasPrefix(name, "en") || strings.HasPrefix(name, "eth")
}

func (m match) isExact() bool {
	return m.MAC != "" || (m.Name != "" && !strings.ContainsAny(m.Name, "*?"))
}

func (m match) fits(c card) bool {
	named, _ := path.Match(m.Name, c.name) // the pattern was validated
	return (m.Name == "" || named) && (m.MAC == "" || m.MAC == c.mac) && (m.Driver == "" || m.Driver == c.driver)
}

// sysfs is an interface's folder there. What cannot be read is empty, since the interface may be going away.
type sysfs string

func sysfsOf(host *sdk.Host, name string) sysfs {
	return sysfs(host.Path(path.Join(interfacesDir, name)))
}

func (s sysfs) read(file string) string {
	text, _ := os.ReadFile(filepath.Join(string(s), file))
	return strings.TrimSpace(string(text))
}

func (s sysfs) has(file string) bool {
	_, err := os.Lstat(filepath.Join(string(s), file))
	return err == nil
}

func (s sysfs) deviceType() string {
	_, after, _ := strings.Cut(s.read("uevent"), "DEVTYPE=")
	deviceType, _, _ := strings.Cut(after, "\n")
	return deviceType
}

// findCards leaves out the interfaces of pods and pod networks, which have no device. A container's card has
// none either, and is known by its name.
func findCards(host *sdk.Host) (cards []card) {
	const ethernetType = "1"
	entries, _ := os.ReadDir(host.Path(interfacesDir)) // without sysfs there are none
	for _, entry := range entries {
		dir := sysfsOf(host, entry.Name())
		found := card{name: entry.Name(), virtual: dir.has("device/physfn"), mac: macAddress(dir.read("address"))}
		switch deviceType := dir.deviceType(); {
		case deviceType == "wlan":
			found.kind = wifiKind
		case deviceType == "wwan":
			found.kind = modemKind
		case dir.read("type") == ethernetType && (dir.has("device") || (deviceType == "" && isWiredName(found.name))):
			found.kind = ethernetKind
		default:
			continue
		}
		if own := dir.read("bonding_slave/perm_hwaddr"); own != "" {
			found.mac = macAddress(own) // a bond gives its ports another
		}
		if driver, err := os.Readlink(filepath.Join(string(dir), "device/driver")); err == nil {
			found.driver = path.Base(driver)
		}
		cards = append(cards, found)
	}
	return cards
}

// findUplinks names the cards and all that is built on them, whoever made it.
func findUplinks(host *sdk.Host) (names []string) {
	for _, c := range findCards(host) {
		names = append(names, c.name)
	}
	for i := 0; i < len(names); i++ {
		entries, _ := os.ReadDir(string(sysfsOf(host, names[i])))
		for _, entry := range entries {
			if upper, found := strings.CutPrefix(entry.Name(), "upper_"); found && !slices.Contains(names, upper) {
				names = append(names, upper)
			}
		}
	}
	return names
}
