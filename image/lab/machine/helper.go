package machine

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// The running program starts itself again under these names.
const (
	supervisorRole = "keelson-lab-supervisor"
	bootloaderRole = "keelson-lab-bootloader"
)

func helper(role, dir string) *exec.Cmd {
	return &exec.Cmd{Path: "/proc/self/exe", Args: []string{role, dir}, Dir: "/"}
}

// RunHelper does a node's background work if this process was started for
// that, and reports whether it was. A program that powers nodes on must call
// it first thing, and exit if it ran. Ending ctx cuts the node's power.
func RunHelper(ctx context.Context, args []string) (ran bool, err error) {
	if len(args) != 2 || (args[0] != supervisorRole && args[0] != bootloaderRole) {
		return false, nil
	}
	node, err := readJSON[Node](filepath.Join(args[1], nodeFile))
	if err != nil {
		return true, err
	}
	if args[0] == supervisorRole {
		return true, onOwnThread(func() error { return node.supervise(ctx) })
	}
	if os.Getpid() != 1 {
		return true, fmt.Errorf("%s runs only as the first process of a node", bootloaderRole)
	}
	return true, node.bootload()
}
