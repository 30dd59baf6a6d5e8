package k3s

import (
	"strings"
	"testing"
)

func TestOnlyAClusterThatWasFoundedSoEncryptsItsSecrets(t *testing.T) {
	n := newNode(t, "")
	n.boot()
	wantText(t, n.dropIn(tokenDropIn), "secrets-encryption: true")

	older := n.joinState()
	older.Encrypted = false
	must(t, older.save(n.Host()))
	if n.boot(); strings.Contains(n.dropIn(tokenDropIn), "secrets-encryption") {
		t.Error("k3s does not support turning it on later")
	}
}

func TestARotationIsRefusedWithTheWayOut(t *testing.T) {
	n := newNode(t, "")
	n.boot()
	wantError(t, n.TryRun("", "cluster", "rotate-ca").Err, "cannot replace its authorities", "set up a new site")
}
