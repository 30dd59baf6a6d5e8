package build

import (
	"testing"
	"time"
)

func TestTheBuildTimeIsNeverTheTimeOfDay(t *testing.T) {
	for epoch, want := range map[string]string{"": "2025-01-01", "1750000000": "2025-06-15",
		"yesterday": "", "1750000000000": ""} {
		t.Setenv("SOURCE_DATE_EPOCH", epoch)
		if got, err := buildTime(); (err != nil) != (want == "") || (err == nil && got.Format(time.DateOnly) != want) {
			t.Errorf("%q gives %s, %v; want %q", epoch, got, err, want)
		}
	}
}
