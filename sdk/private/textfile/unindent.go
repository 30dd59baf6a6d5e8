package textfile

import "strings"

// Unindent undoes what pasting into a TOML file does to PEM.
func Unindent(text string) string {
	var lines strings.Builder
	for line := range strings.Lines(strings.TrimSpace(text)) {
		lines.WriteString(strings.TrimSpace(line) + "\n")
	}
	return lines.String()
}
