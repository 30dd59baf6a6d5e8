package logs_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"keelson.dev/keelson/host/operator/logs"
)

func TestKeepsTheNewestLinesWithinTwiceTheLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log/keelson.log")
	for i := range 7 {
		file := logs.NewWriter(path, 14) // the limit holds across restarts
		if _, err := fmt.Fprintf(file, "line %d\n", i); err != nil {
			t.Fatal(err)
		}
		if err := file.Close(); err != nil {
			t.Fatal(err)
		}
	}
	older, _ := os.ReadFile(path + ".1")
	newer, _ := os.ReadFile(path)
	if string(older) != "line 4\nline 5\n" || string(newer) != "line 6\n" {
		t.Errorf("kept %q and %q", older, newer)
	}
}
