package osimage

import (
	"fmt"
	"strings"
)

// Init names an init system.
type Init string

// The init systems that an image can have.
const (
	Systemd Init = "systemd"
	OpenRC  Init = "openrc"
)

// ParseInit checks an init system's name.
func ParseInit(name string) (Init, error) {
	if init := Init(name); init == Systemd || init == OpenRC {
		return init, nil
	}
	return "", fmt.Errorf("no init system is named %q; choose systemd or openrc", name)
}

// EnablingLink returns the link that makes init start a service at boot, and its target.
func EnablingLink(init Init, service string) (link, target string) {
	if init == OpenRC {
		return "/etc/runlevels/default/" + service, "/etc/init.d/" + service
	}
	unit := service + ".service"
	return "/etc/systemd/system/multi-user.target.wants/" + unit, "/usr/lib/systemd/system/" + unit
}

// EarlyLink is [EnablingLink] for a service that starts before all others.
func EarlyLink(init Init, service string) (link, target string) {
	link, target = EnablingLink(init, service)
	return strings.NewReplacer("/default/", "/sysinit/", "/multi-user.", "/sysinit.").Replace(link), target
}
