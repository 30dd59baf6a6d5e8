package bootstrap

import (
	"fmt"
	"net/netip"
	"regexp"
)

var dnsName = regexp.MustCompile(`^(\*\.)?([a-z0-9]([a-z0-9-]*[a-z0-9])?\.)*[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)

// CheckSAN says why a name cannot be in a server's certificate.
func CheckSAN(name string) error {
	if _, err := netip.ParseAddr(name); err != nil && !dnsName.MatchString(name) {
		return fmt.Errorf("%q is neither an IP address nor a lower-case DNS name", name)
	}
	return nil
}
