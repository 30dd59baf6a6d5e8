package cni

import "path"

// Programs spells CNI plugins for [sdk.Requirements], in either place where the runtime looks.
func Programs(names ...string) []string {
	var programs []string
	for _, name := range names {
		programs = append(programs, path.Join(ImageDir, name)+"|"+path.Join(Usual().Bin, name))
	}
	return programs
}
