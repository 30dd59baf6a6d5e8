package doctor

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"
)

// ExitLacking is the exit code for a root that lacks something. A check that
// could not run at all has another.
const ExitLacking = 3

// Output is how a command gives its report.
type Output struct {
	JSON bool
	// Strict counts what could not be checked as a problem.
	Strict bool
}

// AddFlags adds the options that both commands have.
func (o *Output) AddFlags(flags *pflag.FlagSet, target *Target) {
	flags.BoolVar(&o.JSON, "json", false, "print the findings as JSON")
	flags.BoolVar(&o.Strict, "strict", false, "also fail if something cannot be checked")
	flags.StringVar(&target.KernelConfig, "kernel-config", "",
		"read the kernel's options from this .config `FILE`, plain or gzipped")
}

// Write prints the report, and says whether the root passes.
func (o Output) Write(w io.Writer, r Report) (passed bool, err error) {
	var text strings.Builder
	counts := map[Severity]int{}
	for _, f := range r.Findings {
		counts[f.Severity]++
		fmt.Fprintf(&text, "%s: %s\n  for: %s\n  fix: %s\n",
			f.Severity, strings.ReplaceAll(f.What, "\n", "\n  "), strings.Join(f.Components, ", "), f.WayOut)
	}
	fmt.Fprintf(&text, "requirements: %d, problems: %d, unknown: %d\n", r.Checked, counts[Problem], counts[Unknown])
	if o.JSON {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(r)
	} else {
		_, err = io.WriteString(w, text.String())
	}
	return counts[Problem] == 0 && (!o.Strict || counts[Unknown] == 0), err
}
