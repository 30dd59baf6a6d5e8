package upgrade

import (
	"os"
	"os/exec"
	"testing"

	"keelson.dev/keelson/sdk/private/durable"
)

// uBootsOwnTool reads a script as the fw_setenv of U-Boot's source does, which
// Debian does not ship: the name ends at a blank, a name alone is deleted, and
// names are compared up to an "=". libubootenv's does the writing.
const uBootsOwnTool = `#!/bin/sh
while read -r name value; do echo "${name%%=*}=$value"; done <"$4" >"$4.read"
exec "$(dirname "$0")/libubootenv/fw_setenv" "$1" "$2" "$3" "$4.read"
`

func TestUBootsOwnToolSetsTheBootOrder(t *testing.T) {
	t.Parallel()
	n := newNode(t, "boot_loader = 'u-boot'")
	tool, err := exec.LookPath("fw_setenv")
	n.must(err)
	n.must(os.Mkdir(n.Path("/usr/bin/libubootenv"), 0o755))
	n.must(os.Symlink(tool, n.Path("/usr/bin/libubootenv/fw_setenv")))
	n.must(os.Remove(n.Path("/usr/bin/fw_setenv")))
	n.must(durable.WriteFile(n.Path("/usr/bin/fw_setenv"), []byte(uBootsOwnTool), 0o755))
	n.setEnvironment(environment{trialVariable: "b"})
	if got := n.environment(); got[trialVariable] != "b" {
		t.Fatalf("the environment is %v", got)
	}
	n.boot().upgradeTo(n.offer("2.0"))
	n.wantBootOrder("b")
}
