package fence

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk/private/durable"
)

func TestADeviceMustBeKnownToStop(t *testing.T) {
	for what, c := range map[string]struct {
		mode             uint32
		setting, refusal string
	}{
		"one that stops":      {unix.S_IFCHR, "0\n", ""},
		"one that does not":   {unix.S_IFCHR, "1\n", "has nowayout set"},
		"one with no setting": {unix.S_IFCHR, "", "CONFIG_WATCHDOG_SYSFS"},
		"the lab's file":      {unix.S_IFREG, "", ""},
	} {
		root := folder(t.TempDir())
		if c.setting != "" {
			must(t, durable.WriteFile(root.path("/sys/dev/char/247:1/nowayout"), []byte(c.setting), 0o600))
		}
		err := checkStoppable(root, &unix.Stat_t{Mode: c.mode | 0o600, Rdev: unix.Mkdev(247, 1)})
		if (err == nil) != (c.refusal == "") || (err != nil && !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%s: %v", what, err)
		}
	}
}
