package cni

import (
	"path"
	"strings"
)

// Programs returns entries for [sdk.Requirements] that accept each CNI plugin in any folder where the runtime
// looks.
func Programs(names ...string) []string {
	var programs []string
	for _, name := range names {
		places := []string{path.Join(ImageDir, name), path.Join(LibexecDir, name), path.Join(Usual().Bin, name)}
		programs = append(programs, strings.Join(places, "|"))
	}
	return programs
}
