package upgrade

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// unversioned is the version of an image whose board names none.
const unversioned = "devel"

var (
	epochForm   = regexp.MustCompile(`^(\d+):(.+)`)
	dashedDate  = regexp.MustCompile(`(^|[^\d.])(20\d\d)[-_](\d\d)[-_](\d\d)`)
	compactDate = regexp.MustCompile(`(^|[-+_v])(20\d\d)(0[1-9]|1[0-2])([0-3]\d)(\d*)`)
	commitForm  = regexp.MustCompile(`^(g[0-9a-f]{4,}|[0-9a-f]{7,})$`)
	segmentForm = regexp.MustCompile(`[0-9a-z]+`)
	partForm    = regexp.MustCompile(`#[0-9a-z]+|\d+([._]\d+)*|[a-z]+|~`)
)

// Compare says whether r is older than other (-1), the same (0) or newer (+1).
// The versions decide, and where they do not, the build times. If neither
// does, known is false. docs/upgrades.md has the rules.
func (r Release) Compare(other Release) (order int, known bool) {
	if order, known = compareVersions(r.Version, other.Version); order != 0 {
		return order, true
	}
	order = r.Built.Compare(other.Built)
	return order, known || order != 0
}

// Numbered reports whether the version has a number to be ordered by.
func (r Release) Numbered() bool {
	_, parts := splitVersion(r.Version)
	return slices.ContainsFunc(parts, func(p versionPart) bool { return p.numbers != nil })
}

func compareVersions(a, b string) (order int, known bool) {
	switch {
	case a == b:
		return 0, true
	case a == unversioned:
		return -1, true
	case b == unversioned:
		return +1, true
	}
	epochA, partsA := splitVersion(a)
	epochB, partsB := splitVersion(b)
	order, known = compareNumbers(epochA, epochB), true
	for i := 0; order == 0 && known && i < max(len(partsA), len(partsB)); i++ {
		order, known = at(partsA, i).compare(at(partsB, i))
	}
	return order, known
}

// versionPart is dotted numbers or a word. The zero value is the end of a version.
type versionPart struct {
	numbers []string
	word    string
	// rank is below zero for what comes before a release, and above for what follows it.
	rank int
	// unranked is a word that says nothing about order, such as a commit's hash.
	unranked bool
}

func splitVersion(version string) (epoch string, parts []versionPart) {
	version = strings.ToLower(version)
	if match := epochForm.FindStringSubmatch(version); match != nil {
		epoch, version = match[1], match[2]
	}
	version = dashedDate.ReplaceAllString(version, "$1$2.$3.$4")
	version = compactDate.ReplaceAllString(version, "$1$2.$3.$4-$5")
	version = segmentForm.ReplaceAllStringFunc(version, func(segment string) string {
		if commitForm.MatchString(segment) && strings.ContainsAny(segment, "abcdefg") {
			return "#" + segment
		}
		return segment
	})
	texts := partForm.FindAllString(version, -1)
	for i, text := range texts {
		switch numberFollows := isNumber(at(texts, i+1)); {
		case isNumber(text):
			numbers := strings.Split(strings.ReplaceAll(text, "_", "."), ".")
			parts = append(parts, versionPart{numbers: numbers, rank: +1})
		case text == "dirty", text == "v" && numberFollows:
		case len(text) == 1 && text != "~" && i > 0 && i == len(texts)-1:
			parts = append(parts, versionPart{word: text, rank: 2 + int(text[0]-'a')}) // as in 1.1.1a
		default:
			rank := wordRank(text)
			parts = append(parts, versionPart{word: text, rank: rank, unranked: rank == 0})
		}
	}
	return epoch, parts
}

func wordRank(word string) int {
	switch word {
	case "~":
		return -6
	case "dev", "devel", "snapshot", "nightly":
		return -5
	case "alpha", "a":
		return -4
	case "beta", "b":
		return -3
	case "pre", "preview":
		return -2
	case "rc":
		return -1
	case "p", "patch", "post", "hotfix", "fix", "r", "rev", "build", "git", "u", "update", "sp":
		return +1
	}
	return 0
}

func (p versionPart) compare(other versionPart) (order int, known bool) {
	switch {
	case p.numbers != nil && other.numbers != nil:
		for i := 0; order == 0 && i < max(len(p.numbers), len(other.numbers)); i++ {
			order = compareNumbers(at(p.numbers, i), at(other.numbers, i))
		}
		return order, true
	case p.word != "" && p.word == other.word, p.rank < 0 && p.rank == other.rank:
		return 0, true
	case p.unranked || other.unranked:
		return 0, false
	}
	return cmp.Compare(p.rank, other.rank), p.rank != other.rank
}

// compareNumbers takes digits of any length, and none for zero.
func compareNumbers(a, b string) int {
	a, b = strings.TrimLeft(a, "0"), strings.TrimLeft(b, "0")
	return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

func isNumber(text string) bool { return text != "" && text[0] >= '0' && text[0] <= '9' }

// at returns the zero value past the end.
func at[E any](list []E, i int) (element E) {
	if i < len(list) {
		element = list[i]
	}
	return element
}
