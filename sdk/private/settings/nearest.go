package settings

import (
	"fmt"
	"strings"
)

// Nearest returns the candidate that name is most likely a misspelling of, or
// "" if none is close. Case, dashes and underscores count for nothing.
func Nearest(name string, candidates []string) string {
	typed := fold(name)
	best, bestDistance := "", max(1, len(typed)/3)+1
	for _, candidate := range candidates {
		known := fold(candidate)
		if max(len(typed)-len(known), len(known)-len(typed)) >= bestDistance {
			continue
		}
		if distance := editDistance(typed, known); distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	return best
}

func keyAdvice(key string, keys []string) string {
	if nearest := Nearest(key, keys); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	if len(keys) == 0 {
		return "this table has no settings"
	}
	return "the keys here are " + strings.Join(keys, ", ")
}

func fold(name string) []rune {
	return []rune(strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(name)))
}

// editDistance counts insertions, deletions, substitutions and swaps of neighbours.
func editDistance(a, b []rune) int {
	before, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		before, previous, row = previous, row, before
		row[0] = i + 1
		for j := range b {
			substitute := previous[j]
			if a[i] != b[j] {
				substitute++
			}
			row[j+1] = min(substitute, previous[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], before[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
