package logs_test

import (
	"strings"
	"testing"

	"keelson.dev/keelson/host/operator/logs"
)

func TestSecretsAreScrubbedHoweverTheyAreSpelt(t *testing.T) {
	scrub := logs.Scrubber([]string{"1", "hunter2", "hunter2-and-more", `say "when"`, "first line\nsecond line\n"})
	for text, want := range map[string]string{
		"1 pod at https://10.0.0.1:6443/a@b":                           "1 pod at https://10.0.0.1:6443/a@b",
		"hunter2-and-more, aHVudGVyMg":                                 "(secret), (secret)",
		`msg="say \"when\"" say+%22when%22`:                            `msg="(secret)" (secret)`,
		"a: first line\nb: second line":                                "a: (secret)\nb: (secret)",
		"http://me:unknown@proxy":                                      "http://(secret)proxy",
		"abcdef.0123456789abcdef":                                      "abcdef.(secret)",
		"eyJhbGc.eyJzdWI.c2ln":                                         "eyJ(secret)",
		"Bearer " + strings.Repeat("x", 20):                            "Bearer (secret)",
		"-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----": "-----BEGIN PRIVATE KEY-----(secret)",
	} {
		if got := scrub(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
