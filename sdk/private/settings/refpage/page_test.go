package refpage

import (
	"strings"
	"testing"
)

func TestAPartIsReplacedAndTheOthersStay(t *testing.T) {
	page := withPart(withPart("", "a", "one"), "b", "two")
	if same := withPart(page, "a", "one\n"); same != page {
		t.Errorf("the same text changed the page to:\n%s", same)
	}
	if got, want := withPart(page, "a", "three"), strings.Replace(page, "one", "three", 1); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
