package volume

import "testing"

func TestALabelCannotPassForAnotherTag(t *testing.T) {
	tags := parseTags(`LABEL="a\" TYPE=\"b" UUID="1234-ABCD" TYPE="vfat" PARTLABEL="my stick"` + "\n")
	if len(tags) != 4 || tags["TYPE"] != "vfat" || tags["PARTLABEL"] != "my stick" {
		t.Fatalf("got %q", tags)
	}
}
