// Package release names the Keelson release that a program was built from.
package release

import "runtime/debug"

// version is set by the linker.
var version string

// Version returns the release, or "devel" for a build that is none.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
