// Package doctor says what a root filesystem lacks for a config. It works on a
// running device and on a folder, and changes neither.
package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/sdk"
)

// Target is what to examine.
type Target struct {
	// Root is the folder that stands for the device's "/".
	Root string
	// Running says that the root is booted, so /proc and /sys tell its kernel and mounts.
	Running bool
	// Init is "systemd" or "openrc". Empty means the one that the root has.
	Init string
	// KernelConfig is a kernel's .config on this machine. Empty means the root's own.
	KernelConfig string
	// Persistent lists what something other than fstab and mount units, such as
	// an initramfs, makes writable. If it is set, / counts as read-only.
	Persistent []string
}

// Severity says how sure a finding is.
type Severity string

// The severities.
const (
	// Problem is something that is known to be missing or wrong.
	Problem Severity = "problem"
	// Unknown is something that could not be checked.
	Unknown Severity = "unknown"
)

// Finding is one thing to fix, or to find out.
type Finding struct {
	Severity Severity `json:"severity"`
	What     string   `json:"what"`
	WayOut   string   `json:"way_out"`
	// Components are those that need it.
	Components []string `json:"components"`
}

// Report is the outcome of an examination.
type Report struct {
	// Checked counts the distinct requirements.
	Checked  int       `json:"checked"`
	Findings []Finding `json:"findings"`
}

// Examine checks the root against what the host and the described components need.
// An error means that the target itself is not usable.
func Examine(target Target, described *catalog.Snapshot) (Report, error) {
	e, err := newExaminer(target)
	if err != nil {
		return Report{}, err
	}
	for _, mistake := range described.Mistakes {
		e.note(hostName, problem("fix the config", "%v", mistake))
	}
	e.host()
	for _, node := range described.Graph.Nodes {
		if node.NotApplicable != "" {
			continue
		}
		if node.Fault != "" {
			e.note(node.Name, problem("fix that, or disable plugin "+node.Plugin, "%s", node.Fault))
		}
		e.component(node.Component)
	}
	slices.SortStableFunc(e.findings, func(a, b Finding) int { return cmp.Compare(a.Severity, b.Severity) })
	return Report{Checked: len(e.checked), Findings: e.findings}, nil
}

const hostName = "keelson"

type examiner struct {
	root     root
	init     initSystem
	kernel   kernel
	mounts   mounts
	checked  map[string]bool
	findings []Finding
}

func newExaminer(target Target) (e *examiner, err error) {
	e = &examiner{root: root(target.Root), checked: map[string]bool{}, findings: []Finding{}}
	if e.init, err = findInit(target); err != nil {
		return nil, err
	}
	if e.kernel, err = findKernel(target); err != nil {
		return nil, err
	}
	e.mounts, err = findMounts(target, e.init)
	return e, err
}

// host checks what Keelson needs whatever the config.
func (e *examiner) host() {
	e.component(sdk.Component{
		Name: hostName, Services: []string{hostName},
		Requires: sdk.Requirements{Programs: []string{"/usr/bin/keelson"}, Writable: []string{sdk.StateDir, sdk.RunDir}},
	})
	e.each(hostName, "enabled", []string{hostName}, e.init.checkEnabled)
}

func (e *examiner) component(c sdk.Component) {
	e.each(c.Name, "program", c.Requires.Programs, e.root.checkProgram)
	e.each(c.Name, "option", c.Requires.KernelOptions, e.kernel.checkOption)
	e.each(c.Name, "module", c.Modules, e.kernel.checkModule)
	e.each(c.Name, "writable", c.Requires.Writable, e.mounts.checkWritable)
	e.each(c.Name, "service", c.Services, e.init.checkInstalled)
	e.each(c.Name, "disabled", c.Requires.Disabled, e.init.checkDisabled)
	e.each(c.Name, "config", slices.Sorted(maps.Keys(c.Requires.ServiceConfigs)), func(service string) *Finding {
		return e.init.checkReads(service, c.Requires.ServiceConfigs[service])
	})
}

func (e *examiner) each(component, kind string, names []string, check func(name string) *Finding) {
	for _, name := range names {
		e.checked[kind+" "+name] = true
		e.note(component, check(name))
	}
}

// note merges a finding with an equal one of another component.
func (e *examiner) note(component string, finding *Finding) {
	if finding == nil {
		return
	}
	i := slices.IndexFunc(e.findings, func(f Finding) bool { return f.What == finding.What })
	if i < 0 {
		i, e.findings = len(e.findings), append(e.findings, *finding)
	}
	if f := &e.findings[i]; !slices.Contains(f.Components, component) {
		f.Components = append(f.Components, component)
	}
}

func problem(wayOut, format string, args ...any) *Finding {
	return &Finding{Severity: Problem, What: fmt.Sprintf(format, args...), WayOut: wayOut}
}

func unknown(wayOut, what string) *Finding {
	return &Finding{Severity: Unknown, What: what, WayOut: wayOut}
}

// either spells "a|b" for people.
func either(alternatives string) string { return strings.ReplaceAll(alternatives, "|", " or ") }
