package promise_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/promise"
)

type listener struct {
	testing.TB
	heard string
}

func (l *listener) Errorf(format string, args ...any) { l.heard += fmt.Sprintf(format, args...) }

func TestAListOnlyGrows(t *testing.T) {
	list := filepath.Join(t.TempDir(), "list")
	for _, step := range []struct{ mode, surface, want string }{
		{"", "a", "`make promise`:\na"},
		{"add", "b a", ""},
		{"", "a b", ""},
		{"add", "a c", "bring them back:\nb"},
		{"", "a c", "bring them back:\nb"},
		{"", "a b c", ""},
	} {
		t.Setenv("PROMISE", step.mode)
		l := &listener{TB: t}
		promise.Keep(l, list, strings.Fields(step.surface))
		if (l.heard == "") != (step.want == "") || !strings.HasSuffix(l.heard, step.want) {
			t.Errorf("%+v: it said %q", step, l.heard)
		}
	}
}
