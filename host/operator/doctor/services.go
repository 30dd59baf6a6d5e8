package doctor

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

const (
	systemd = "systemd"
	openrc  = "openrc"
)

// initSystem reads an init system's files. It asks no running one, so that it
// tells what the next boot will do.
type initSystem struct {
	root root
	name string
}

func findInit(target Target) (initSystem, error) {
	r := root(target.Root)
	switch name := target.Init; {
	case name == systemd || name == openrc:
		return initSystem{r, name}, nil
	case name != "":
		return initSystem{}, fmt.Errorf("no init system is named %q; choose systemd or openrc", name)
	case target.Running && r.has("/run/openrc/softlevel"):
		return initSystem{r, openrc}, nil
	case target.Running && r.has("/run/systemd/system"), path.Base(r.follow("/sbin/init")) == systemd:
		return initSystem{r, systemd}, nil
	case r.checkProgram("openrc-run") == nil:
		return initSystem{r, openrc}, nil
	}
	return initSystem{}, errors.New(target.Root + " has neither systemd as /sbin/init nor OpenRC; add one, " +
		"or name it with --init")
}

// unitDirs are in systemd's order of precedence.
func unitDirs() []string {
	return []string{
		"/etc/systemd/system", "/run/systemd/system", "/usr/local/lib/systemd/system", "/usr/lib/systemd/system",
		"/lib/systemd/system",
	}
}

// definitions returns the file that defines a service, and then those that amend it.
func (s initSystem) definitions(service string) []string {
	if s.name == openrc {
		if script := s.root.list(service, "/etc/init.d"); len(script) > 0 {
			return append(script, s.root.list(service, "/etc/conf.d")...)
		}
		return nil
	}
	files := s.root.list(service+".service", unitDirs()...)
	if len(files) == 0 {
		return nil
	}
	return append(files[:1], s.root.list("*.conf", s.root.list(service+".service.d", unitDirs()...)...)...)
}

// enablers returns the links that have a service or a unit started at boot.
func (s initSystem) enablers(name string) []string {
	if s.name == openrc {
		return s.root.list(name, s.root.list("*", "/etc/runlevels")...)
	}
	if path.Ext(name) != ".mount" {
		name += ".service"
	}
	wanting := slices.Concat(s.root.list("*.wants", unitDirs()...), s.root.list("*.requires", unitDirs()...))
	// A mount unit's name may contain the backslash of an escape.
	return s.root.list(strings.ReplaceAll(name, `\`, `\\`), wanting...)
}

// mountUnits returns the text of the enabled ones.
func (s initSystem) mountUnits() []string {
	var units []string
	for _, file := range s.root.list("*.mount", unitDirs()...) {
		if s.name == systemd && len(s.enablers(path.Base(file))) > 0 {
			units = append(units, s.root.read(file))
		}
	}
	return units
}

func (s initSystem) masked(service string) bool {
	files := s.definitions(service)
	return len(files) > 0 && s.root.follow(files[0]) == "/dev/null"
}

func (s initSystem) checkInstalled(service string) *Finding {
	switch files := s.definitions(service); {
	case s.masked(service):
		return problem("remove "+files[0], "the service %s is masked", service)
	case len(files) == 0 || !s.root.has(files[0]):
		return problem("add its "+s.name+" service to the image", "the service %s is missing", service)
	case s.name == openrc:
		return s.root.checkRunnable(files[0])
	}
	return nil
}

func (s initSystem) checkEnabled(service string) *Finding {
	switch {
	case len(s.definitions(service)) == 0 || len(s.enablers(service)) > 0:
		return nil
	case s.name == openrc:
		return problem("in the image, run rc-update add "+service+" default", "the service %s is not enabled", service)
	}
	return problem("in the image, run systemctl enable "+service, "the service %s is not enabled", service)
}

func (s initSystem) checkDisabled(service string) *Finding {
	if links := s.enablers(service); len(links) > 0 && len(s.definitions(service)) > 0 && !s.masked(service) {
		return problem("remove "+strings.Join(links, " and "), "the service %s must not be started at boot", service)
	}
	return nil
}

func (s initSystem) checkReads(service, config string) *Finding {
	files := s.definitions(service)
	namesConfig := func(file string) bool { return strings.Contains(s.root.read(file), config) }
	if s.checkInstalled(service) != nil || slices.ContainsFunc(files, namesConfig) {
		return nil
	}
	return problem("replace "+files[0]+" with Keelson's", "the service %s does not read %s", service, config)
}
