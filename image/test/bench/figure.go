package main

import (
	"fmt"
	"os"
	"slices"
)

// figure is a line of the output. One that is only reported has no baseline.
type figure struct {
	name           string
	ours, baseline samples
}

func (f figure) String() string {
	if f.baseline == nil {
		return fmt.Sprintf("%s %.4g - -", f.name, f.ours.median())
	}
	return fmt.Sprintf("%s %.4g %.4g %.3f", f.name, f.ours.median(), f.baseline.median(),
		f.ours.median()/f.baseline.median())
}

type samples []float64

// add also prints the sample, so that the user can see the spread.
func (s *samples) add(what string, value float64) {
	*s = append(*s, value)
	remark("%s: %.4g", what, value)
}

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func remark(format string, args ...any) { fmt.Fprintf(os.Stderr, "  "+format+"\n", args...) }
