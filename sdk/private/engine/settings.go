package engine

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"

	"keelson.dev/keelson/sdk"
)

// RefuseKeys adds a problem for each key of a table that wayOut lists.
func RefuseKeys[V any](problems *sdk.Problems, table string, given map[string]V, wayOut map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(wayOut)) {
		if _, set := given[key]; set {
			problems.Add(table+"."+key, "is set by Keelson: %s", wayOut[key])
		}
	}
}

var dnsName = regexp.MustCompile(`^(\*\.)?([a-z0-9]([a-z0-9-]*[a-z0-9])?\.)*[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)

// CheckSAN says why a name cannot be in a server's certificate.
func CheckSAN(name string) error {
	if _, err := netip.ParseAddr(name); err != nil && !dnsName.MatchString(name) {
		return fmt.Errorf("%q is neither an IP address nor a lower-case DNS name", name)
	}
	return nil
}

// CheckSANs adds a problem for each entry of "sans" that no certificate could hold.
func CheckSANs(problems *sdk.Problems, sans []string) {
	for i, san := range sans {
		if err := CheckSAN(san); err != nil {
			problems.Add(fmt.Sprint("sans.", i), "%v", err)
		}
	}
}
