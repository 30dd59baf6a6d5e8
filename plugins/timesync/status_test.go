package timesync

import (
	"testing"
	"time"
)

func TestANodeThatHasLongBeenAloneStillLooksForPeers(t *testing.T) {
	if pause := (situation{age: 24 * time.Hour}).status().RecheckIn; pause <= time.Minute || pause > 5*time.Minute {
		t.Errorf("it looks again in %s, but should sleep for at most five minutes", pause)
	}
}
