package cni

import (
	"os"
	"path"
	"strings"

	"keelson.dev/keelson/sdk"
)

// Programs spells CNI plugins for [sdk.Requirements], in any place where the runtime looks.
func Programs(names ...string) []string {
	var programs []string
	for _, name := range names {
		places := []string{path.Join(ImageDir, name), path.Join(LibexecDir, name), path.Join(Usual().Bin, name)}
		programs = append(programs, strings.Join(places, "|"))
	}
	return programs
}

// ImageDirOf returns the folder of this OS image's CNI plugins, for a program that takes only one.
func ImageDirOf(setup *sdk.Setup) string {
	if plugins, _ := os.ReadDir(setup.Path(ImageDir)); len(plugins) > 0 {
		return ImageDir
	}
	if _, err := os.Stat(setup.Path(LibexecDir)); err == nil {
		return LibexecDir
	}
	return ImageDir
}
