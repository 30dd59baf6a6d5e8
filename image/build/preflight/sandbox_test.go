package preflight

import (
	"os"
	"path/filepath"
	"testing"
)

func TestALinkInTheSandboxIsNotFollowedOut(t *testing.T) {
	s, err := newSandbox(nil)
	if err != nil {
		t.Fatal(err)
	}
	defer s.remove()
	outside := filepath.Join(t.TempDir(), "outside")
	if err := os.Symlink(outside, s.path("kubelet.json")); err != nil {
		t.Fatal(err)
	}
	if _, err := s.write("kubelet.json", nil); err == nil {
		t.Errorf("it wrote %s", outside)
	}
}
