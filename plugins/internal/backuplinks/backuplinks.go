// Package backuplinks lets the network plugin tell the node plugin which interfaces only stand in for others, so
// that the node never takes their address. It is a file rather than an output, since that would be published only
// after the interface has come up.
package backuplinks

import (
	"os"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// File contains [Patterns].
const File = sdk.RunDir + "/network/backup-links"

// Patterns match the names of interfaces, as in [path.Match].
type Patterns []string

// Read returns none where the network plugin has not run.
func Read(host *sdk.Host) Patterns {
	text, _ := os.ReadFile(host.Path(File))
	return strings.Fields(string(text))
}

// Bytes returns the content of [File].
func (p Patterns) Bytes() []byte { return []byte(strings.Join(p, " ") + "\n") }

// Match reports whether the interface is a backup link.
func (p Patterns) Match(name string) bool {
	return slices.ContainsFunc(p, func(pattern string) bool {
		match, _ := path.Match(pattern, name) // a malformed one matches nothing
		return match
	})
}
