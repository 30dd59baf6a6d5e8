package upgrade

import (
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk/upgrade"
)

func TestSlotsAreFoundBelowAVerifiedRoot(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	root, err := os.Stat(n.Root)
	n.must(err)
	mapped, _ := deviceNumbers(root)
	for number, label := range map[string]string{"2": "keelson-a", "3": "keelson-b"} {
		n.WriteFile("/sys/devices/sdz/sdz"+number+"/uevent",
			"MAJOR=4000\nMINOR="+number+"\nDEVNAME=sdz"+number+"\nDEVTYPE=partition\nPARTNAME="+label+"\n")
		n.WriteFile("/dev/sdz"+number, strings.Repeat("\x00", slotSize))
	}
	n.must(os.MkdirAll(n.Path(sysfsLink(mapped)+"/slaves"), 0o755))
	for _, link := range []string{sysfsLink(mapped) + "/slaves/sdz2", "/sys/dev/block/4000:2"} {
		n.must(os.Symlink(n.Path("/sys/devices/sdz/sdz2"), n.Path(link)))
	}
	request := n.offer("2.0")
	request.StageOnly = true
	n.boot().start(request)
	n.await(upgrade.Staged, "")
	if !strings.Contains(n.ReadFile("/dev/sdz3"), `"2.0"`) {
		t.Error("it wrote to another disk's partition of the same name")
	}
}
