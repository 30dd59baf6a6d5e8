package logs_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"keelson.dev/keelson/host/operator/logs"
)

func TestFollowingLosesNoLineToRotation(t *testing.T) {
	root := t.TempDir()
	file := logs.NewWriter(filepath.Join(root, logs.File), 4)
	t.Cleanup(func() { _ = file.Close() })
	write := func(n int) {
		if _, err := fmt.Fprintln(file, n); err != nil {
			t.Fatal(err)
		}
	}
	for n := range 3 {
		write(n)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var got []string
	err := logs.Read(ctx, root, true, func(line string) error {
		if got = append(got, line); len(got) == 7 {
			cancel()
		} else if len(got) >= 3 {
			write(len(got))
		}
		return nil
	})
	if err != nil || !slices.Equal(got, []string{"0", "1", "2", "3", "4", "5", "6"}) {
		t.Errorf("got %q, %v", got, err)
	}
}
