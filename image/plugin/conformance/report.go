package conformance

import (
	"fmt"
	"slices"
)

// Rule is one promise of the contract.
type Rule string

// The rules.
const (
	Describes     Rule = "describes valid components"
	NoSideEffects Rule = "describing changes nothing"
	Repeatable    Rule = "describes the same each time"
	Applies       Rule = "Apply works under Root"
	Idempotent    Rule = "a second Apply changes nothing"
	ReadOnlyCheck Rule = "Check writes nothing"
	BecomesReady  Rule = "becomes ready"
	Cancellable   Rule = "honours cancellation"
	Killable      Rule = "survives being killed"
	// Stateless is tried only on a plugin that says it is.
	Stateless Rule = "keeps nothing in its process"
)

// Outcome is what came of a rule.
type Outcome string

// The outcomes.
const (
	Passed Outcome = "pass"
	Failed Outcome = "FAIL"
	// Blocked rules were not exercised, because the plugin lacked something
	// that another config or root might give it.
	Blocked Outcome = "blocked"
	// Untested rules were not exercised, because there was nothing to try them
	// on or only a real device could tell.
	Untested Outcome = "untested"
)

// Result is the outcome of one rule.
type Result struct {
	// Component is empty for a rule about the whole plugin.
	Component string  `json:"component,omitempty"`
	Rule      Rule    `json:"rule"`
	Outcome   Outcome `json:"outcome"`
	Detail    string  `json:"detail,omitempty"`
}

// Report is the outcome of every rule for one plugin.
type Report struct {
	Plugin  string   `json:"plugin"`
	Results []Result `json:"results"`
	// Exposed says why the plugin ran without namespaces, if it did.
	Exposed string `json:"exposed,omitempty"`
}

// With returns the results that have one of these outcomes.
func (r Report) With(outcomes ...Outcome) []Result {
	return slices.DeleteFunc(slices.Clone(r.Results), func(result Result) bool {
		return !slices.Contains(outcomes, result.Outcome)
	})
}

// Err is nil unless a rule failed or, if strict, was blocked.
func (r Report) Err(strict bool) error {
	switch {
	case len(r.With(Failed)) > 0:
		return fmt.Errorf("plugin %s breaks the contract", r.Plugin)
	case strict && len(r.With(Blocked)) > 0:
		return fmt.Errorf("plugin %s could not be checked in full: give it what it lacks with --config or --root", r.Plugin)
	}
	return nil
}

// Lines formats the report for people, with what the run cannot see.
func (r Report) Lines() []string {
	lines, component := []string{"plugin " + r.Plugin}, ""
	for _, result := range r.Results {
		if result.Component != component {
			component = result.Component
			lines = append(lines, "component "+component)
		}
		line := fmt.Sprintf("  %-8s  %s", result.Outcome, result.Rule)
		if result.Detail != "" {
			line += ": " + result.Detail
		}
		lines = append(lines, line)
	}
	where := "The plugin ran in user, mount and network namespaces of its own, with this machine's files read-only."
	if r.Exposed != "" {
		where = "The plugin ran on this machine's own network and files, though not as root: " + r.Exposed + "."
	}
	return append(lines, "",
		fmt.Sprintf("%d passed, %d failed, %d not exercised.",
			len(r.With(Passed)), len(r.With(Failed)), len(r.With(Blocked, Untested))),
		where,
		"This check cannot see: changes to the kernel, the network or hardware; a kill between two host calls;",
		"writes lost in a power cut; real services, images and controllers; Stop, Remove, Guard and commands.")
}

// finding is a [Result] without its component and rule.
type finding struct {
	outcome Outcome
	detail  string
}

func (o Outcome) because(format string, args ...any) finding {
	return finding{o, fmt.Sprintf(format, args...)}
}

func passed() finding { return finding{outcome: Passed} }

// or returns the worse of two findings on one rule, and of equals the first.
func (v finding) or(other finding) finding {
	rank := []Outcome{Untested, Passed, Blocked, Failed}
	if slices.Index(rank, other.outcome) > slices.Index(rank, v.outcome) {
		return other
	}
	return v
}

func (r *Report) add(component string, v finding, rules ...Rule) {
	for _, rule := range rules {
		r.Results = append(r.Results, Result{Component: component, Rule: rule, Outcome: v.outcome, Detail: v.detail})
	}
}
