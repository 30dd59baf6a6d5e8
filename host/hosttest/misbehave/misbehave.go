// Package misbehave makes real plugin executables that go wrong in chosen ways,
// for tests. They are the test binary itself, so a package that uses them needs
//
//	func TestMain(m *testing.M) {
//		misbehave.Main()
//		os.Exit(m.Run())
//	}
package misbehave

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// Behaviour is how a plugin goes wrong.
type Behaviour string

// Plugins that never come up.
const (
	NotAProgram       Behaviour = "not-a-program"
	OtherArchitecture Behaviour = "other-architecture"
	// NotAPlugin prints a usage message and exits.
	NotAPlugin    Behaviour = "not-a-plugin"
	NoHandshake   Behaviour = "no-handshake"
	PrintsFirst   Behaviour = "prints-first"
	OtherProtocol Behaviour = "other-protocol"
	// DeadSocket sends a handshake, but listens nowhere.
	DeadSocket   Behaviour = "dead-socket"
	ExitsAtStart Behaviour = "exits-at-start"
	HangsInInfo  Behaviour = "hangs-in-info"
	WrongName    Behaviour = "wrong-name"
)

// Plugins that come up. Each describes one component; see [Config].
const (
	// Well does nothing wrong.
	Well Behaviour = "well"
	// Stateless does nothing wrong either. Its component is ready in any process.
	Stateless Behaviour = "stateless"

	// These ignore cancellation.
	HangsInDescribe Behaviour = "hangs-in-describe"
	HangsInApply    Behaviour = "hangs-in-apply"
	HangsInRender   Behaviour = "hangs-in-render"
	HangsInCheck    Behaviour = "hangs-in-check"
	HangsInStop     Behaviour = "hangs-in-stop"
	HangsInRemove   Behaviour = "hangs-in-remove"
	HangsInGuard    Behaviour = "hangs-in-guard"
	HangsInCommand  Behaviour = "hangs-in-command"

	// These go wrong in Apply. Crashes panics where nothing can recover.
	Panics       Behaviour = "panics"
	Crashes      Behaviour = "crashes"
	ExitsInApply Behaviour = "exits-in-apply"
	Freezes      Behaviour = "freezes"
	Leaks        Behaviour = "leaks"
	// HugeReply answers Check with 100 MB. Like a plugin in another language,
	// it does without package serve.
	HugeReply Behaviour = "huge-reply"

	// These go wrong from the start. LeavesChildren's child keeps its pipes open and
	// ignores SIGTERM; its PID is the component's output "child".
	IgnoresTerm    Behaviour = "ignores-term"
	LeavesChildren Behaviour = "leaves-children"
	Floods         Behaviour = "floods"
)

const flag = "-misbehave"

// Install puts a plugin in a folder, in place of any that has its name.
func Install(t testing.TB, dir, name string, behaviour Behaviour) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	content := fmt.Appendf(nil, "#!/bin/sh\nexec %s %s %s %s\n", quote(self), flag, behaviour, quote(name))
	if behaviour == NotAProgram {
		content = []byte("Read me first.\n")
	}
	if behaviour == OtherArchitecture {
		content = foreignExecutable(t)
	}
	// A fork would inherit the file while it is open for writing, and make it "busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	draft := filepath.Join(dir, "."+name)
	if err := os.WriteFile(draft, content, 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(draft, filepath.Join(dir, name)); err != nil {
		t.Fatal(err)
	}
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// foreignExecutable is for a machine that no binfmt emulator is likely to claim.
func foreignExecutable(t testing.TB) []byte {
	header := elf.Header64{Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_IA_64), Version: 1, Ehsize: 64}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01") // 64 bits, little-endian, version 1
	var file bytes.Buffer
	if err := binary.Write(&file, binary.LittleEndian, header); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

// RunDir returns a temporary folder whose path is short enough for sockets,
// as that of t.TempDir often is not.
func RunDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("/tmp", "keelson")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// Alive says whether a process exists and is no zombie.
func Alive(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err == nil && !bytes.Contains(status, []byte("State:\tZ"))
}
