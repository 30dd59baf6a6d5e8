package serve

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"syscall"

	"keelson.dev/keelson/sdk/private/wire"
)

// followHost ends this process and its children when the host's end of the
// inherited pipe closes, as it does however the host dies.
func followHost() error {
	fd, err := strconv.Atoi(os.Getenv(wire.LifelineKey))
	if err != nil {
		return fmt.Errorf("%s names no file descriptor; let Keelson start this plugin", wire.LifelineKey)
	}
	syscall.CloseOnExec(fd)
	lifeline := os.NewFile(uintptr(fd), "lifeline")
	go func() {
		_, _ = io.Copy(io.Discard, lifeline) // an error is an end too
		// This reaches only a group that this process leads, never the host's.
		_ = syscall.Kill(-os.Getpid(), syscall.SIGKILL)
		os.Exit(1)
	}()
	return nil
}
