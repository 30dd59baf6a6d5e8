package logs

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk/private/settings"
)

// minSecret keeps a value such as "1" or "true" from being replaced all over a log.
const minSecret = 6

// credentials are recognised by their shape. The first group of each is kept.
var credentials = []*regexp.Regexp{
	regexp.MustCompile(`(-----BEGIN [A-Z ]*PRIVATE KEY-----)(?s:.*?)-----END [A-Z ]*PRIVATE KEY-----`),
	regexp.MustCompile(`(://)[^/\s:"]*:[^/\s"]+@`),
	regexp.MustCompile(`(\b[a-z0-9]{6}\.)[a-z0-9]{16}\b`), // a bootstrap token
	regexp.MustCompile(`(\beyJ)[\w-]+\.[\w-]+\.[\w-]+`),   // a service account's token
	regexp.MustCompile(`(\b(?:Bearer|Basic) )[\w.~+/=-]{16,}`),
}

// Scrubber returns a function that takes these secrets out of a text, however
// a log is likely to spell them, and also whatever has the shape of a credential.
func Scrubber(secrets []string) func(string) string {
	var spellings []string
	for _, secret := range secrets {
		if len(secret) >= minSecret {
			spellings = append(spellings, base64.RawStdEncoding.EncodeToString([]byte(secret)), url.QueryEscape(secret))
		}
		for line := range strings.Lines(secret) {
			if line = strings.TrimSpace(line); len(line) >= minSecret && !strings.HasPrefix(line, "-----") {
				quoted := strconv.Quote(line)
				spellings = append(spellings, line, quoted[1:len(quoted)-1])
			}
		}
	}
	// The longest goes first, or one that begins with another would be left in part.
	slices.SortFunc(spellings, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, spelling := range spellings {
		pairs = append(pairs, spelling, settings.Redacted)
	}
	known := strings.NewReplacer(pairs...)
	return func(text string) string {
		text = known.Replace(text)
		for _, credential := range credentials {
			text = credential.ReplaceAllString(text, "${1}"+settings.Redacted)
		}
		return text
	}
}
