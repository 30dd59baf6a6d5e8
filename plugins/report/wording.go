package report

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/sdk/private/fleetreport"
)

const (
	// maxWordings bounds the different sentences of a day, each of which is a time series.
	maxWordings = 24
	day         = 24 * time.Hour
	// masked stands for a word that keeps changing.
	masked = "…"
	// divider parts the sentence from the detail. Neither contains a line break.
	divider = " \n "
)

// wordings are the sentences that were sent in the last day, the latest last.
type wordings []wording

type wording struct {
	text string
	used time.Time
}

func wordsOf(r fleetreport.Report) string { return r.Sentence + divider + r.Detail }

// shape is a text without the words that have a digit, such as counts, durations and pods' names.
func shape(text string) string {
	words := strings.Split(text, " ")
	for i, word := range words {
		if strings.ContainsAny(word, "0123456789") {
			words[i] = masked
		}
	}
	return strings.Join(words, " ")
}

// merge masks the words in which two texts of one shape differ.
func merge(a, b string) string {
	words := strings.Split(a, " ")
	for i, word := range strings.Split(b, " ") {
		if words[i] != word {
			words[i] = masked
		}
	}
	return strings.Join(words, " ")
}

// limit rewords a report so that a sentence which keeps changing makes few series. The result is vaguer, never wrong.
func (w *wordings) limit(r fleetreport.Report, now time.Time) fleetreport.Report {
	if r.Ready && r.Detail == "" {
		return r
	}
	*w = slices.DeleteFunc(*w, func(old wording) bool { return now.Sub(old.used) > day })
	text := wordsOf(r)
	for _, old := range slices.Backward(*w) {
		if shape(old.text) == shape(text) {
			text = merge(old.text, text)
			break
		}
	}
	if *w = slices.DeleteFunc(*w, func(old wording) bool { return old.text == text }); len(*w) < maxWordings {
		*w = append(*w, wording{text, now})
		r.Sentence, r.Detail, _ = strings.Cut(text, divider)
		return r
	}
	vague := cmp.Or(r.Component, "the device") + ` needs attention: see "keelson why" on the device`
	if r.Sentence, r.Detail = vague, ""; r.Ready {
		r.Sentence, r.Detail = "ready", vague
	}
	return r
}
