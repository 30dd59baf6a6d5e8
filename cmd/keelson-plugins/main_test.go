package main

import (
	"strings"
	"testing"
)

func TestEachListedNameIsThatPluginsOwn(t *testing.T) {
	var out strings.Builder
	if err := list([]string{"keelson-plugins", "--list"}, &out); err != nil || out.Len() == 0 {
		t.Fatalf("listed %q, %v", out.String(), err)
	}
	for line := range strings.Lines(out.String()) {
		name := strings.TrimSuffix(line, "\n")
		if info, err := plugins()[name]().Info(); err != nil || info.Name != name {
			t.Errorf("%s introduces itself as %q, %v", name, info.Name, err)
		}
	}
	if list([]string{"/plugins/typo"}, &out) == nil {
		t.Error("an unknown name was accepted")
	}
}
