package plugins

import (
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk/private/wire"
)

// The errors here are worded to follow "plugin NAME".

// checkHandshake expects go-plugin's "1|PROTOCOL|unix|SOCKET|grpc".
func checkHandshake(line, sockets string) error {
	fields := strings.Split(strings.TrimSpace(line), "|")
	if len(fields) < 5 || fields[0] != "1" {
		return fmt.Errorf("printed %q in place of a handshake: it is not a Keelson plugin, or prints before it serves",
			excerpt(line))
	}
	if fields[1] != strconv.Itoa(wire.Protocol) {
		return fmt.Errorf("speaks protocol version %s, but this Keelson speaks version %d; "+
			"install a build of it for this release",
			excerpt(fields[1]), wire.Protocol)
	}
	if fields[2] != "unix" || filepath.Dir(fields[3]) != sockets || fields[4] != "grpc" {
		return errors.New("must serve gRPC on a Unix socket in PLUGIN_UNIX_SOCKET_DIR, " +
			"and its handshake offers something else")
	}
	return nil
}

func explainExec(path string, err error) error {
	switch {
	case errors.Is(err, syscall.ENOEXEC):
		if built := architecture(path); built != "" && built != runtime.GOARCH {
			return fmt.Errorf("is built for %s, but this machine is %s; install a build for %[2]s", built, runtime.GOARCH)
		}
		return fmt.Errorf("is not a program: %s is neither a Linux executable nor a script", path)
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("needs an interpreter or a dynamic loader that is not installed; link it statically")
	}
	return fmt.Errorf("cannot be started: %w", err)
}

// architecture returns what an ELF file is built for, or "" for another file.
func architecture(path string) string {
	file, err := elf.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }() // only read
	known := map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64", elf.EM_RISCV: "riscv64"}
	if name, found := known[file.Machine]; found {
		return name
	}
	return strings.ToLower(strings.TrimPrefix(file.Machine.String(), "EM_"))
}

func (i *instance) explainExit() error {
	const goCrash = 2 // the exit status of a panic
	state := i.child.cmd.ProcessState
	if state == nil {
		return errors.New("exited with an unknown status")
	}
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return fmt.Errorf("was killed by %s", unix.SignalName(status.Signal()))
	}
	crash, last := i.output.lastLines()
	switch {
	case crash != "" && state.ExitCode() == goCrash:
		return fmt.Errorf("crashed with %q", crash)
	case last != "":
		return fmt.Errorf("exited with status %d after printing %q", state.ExitCode(), last)
	}
	return fmt.Errorf("exited with status %d and printed nothing", state.ExitCode())
}

// excerpt makes a plugin's text fit in a sentence.
func excerpt(text string) string {
	const limit = 200
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.Join(strings.Fields(strings.ToValidUTF8(text, "?")), " ")
}
