package lab

import (
	"os"
	"path/filepath"
	"testing"
)

func addNode(t *testing.T, l Lab, name string) nodeState {
	t.Helper()
	node, err := l.newNode(name)
	if err == nil {
		err = node.save()
	}
	if err != nil {
		t.Fatal(err)
	}
	return node
}

func TestAddressIsFreeAgainAfterDown(t *testing.T) {
	l := Lab{t.TempDir()}
	first, second := addNode(t, l, "first").Machine, addNode(t, l, "second").Machine
	if first.Address == second.Address || first.MachineID == second.MachineID {
		t.Errorf("two nodes share an identity: %+v and %+v", first, second)
	}
	if err := l.Down(t.Context(), "first"); err != nil {
		t.Fatal(err)
	}
	if third := addNode(t, l, "third").Machine; third.Address != first.Address {
		t.Errorf("got %s, want %s", third.Address, first.Address)
	}
}

func TestForeignFolderIsLeftAlone(t *testing.T) {
	l := Lab{t.TempDir()}
	photos := filepath.Join(l.dir, "mine", "photos")
	if err := os.MkdirAll(photos, 0o755); err != nil {
		t.Fatal(err)
	}
	if _, err := l.newNode("mine"); err == nil {
		t.Error("it was taken for a new node")
	}
	downErr := l.Down(t.Context(), "mine")
	if _, err := os.Stat(photos); err != nil || downErr != nil {
		t.Errorf("after down (error: %v): %v", downErr, err)
	}
}

func TestBadNamesAreRefused(t *testing.T) {
	for _, name := range []string{"", "..", "a/b", "Node", "1st", "node-", "a\n"} {
		if checkName(name) == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}

func TestAdditionThatTheDiskWouldHideIsRefused(t *testing.T) {
	adding := func(dest string) Spec {
		return Spec{Add: []Addition{{Source: "/file", Dest: dest}}}
	}
	if checkHiddenAdditions(Spec{}, adding("/var/lib/file")) == nil {
		t.Error("a new file below /var was accepted")
	}
	if err := checkHiddenAdditions(adding("/var/lib/file"), adding("/var/lib/file")); err != nil {
		t.Errorf("the same options as before: %v", err)
	}
	if err := checkHiddenAdditions(Spec{}, adding("/variant")); err != nil {
		t.Errorf("a file outside the disk: %v", err)
	}
}
