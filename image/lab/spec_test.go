package lab

import "testing"

func TestParseAddition(t *testing.T) {
	for arg, want := range map[string]Addition{
		"/a/b:/etc/c":     {"/a/b", "/etc/c"},
		"/a/b:/etc/":      {"/a/b", "/etc/b"},
		"/a/b:1:/etc/c":   {"/a/b:1", "/etc/c"},
		"/overlay:/":      {"/overlay", "/"},
		"/a:/../../etc/c": {"/a", "/etc/c"},
		"/a/b":            {},
		"/a/b:etc":        {},
		":/etc":           {},
	} {
		if got, err := ParseAddition(arg); got != want || (err != nil) != (want == Addition{}) {
			t.Errorf("%q gave %v and %v, want %v", arg, got, err, want)
		}
	}
}
