package lab

import (
	"slices"
	"testing"

	"keelson.dev/keelson/image/lab/machine"
)

func TestDataDisksAreParsed(t *testing.T) {
	got, err := ParseDataDisks([]string{"old=64MiB", "new=1GB"})
	if want := []machine.DataDisk{{Name: "old", Size: 64 << 20}, {Name: "new", Size: 1e9}}; !slices.Equal(got, want) {
		t.Errorf("got %v: %v", got, err)
	}
	for _, args := range [][]string{{"a"}, {"a=1"}, {"a=1KiB"}, {"../a=1GiB"}, {"a,b=1GiB"}, {"a=1GiB", "a=2GiB"}} {
		if _, err := ParseDataDisks(args); err == nil {
			t.Errorf("%q is accepted", args)
		}
	}
}
