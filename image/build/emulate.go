package build

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/tree"
)

// commandFor returns the words that run a program on this machine, whatever it was built for.
func commandFor(file string) ([]string, error) {
	program, err := osimage.Inspect(file)
	if err != nil || program.Arch == "" || program.Arch == runtime.GOARCH {
		return []string{file}, err
	}
	if program.Loader != "" {
		return nil, fmt.Errorf("%s is for %s and dynamically linked, so it cannot be run here; give a static build",
			file, program.Arch)
	}
	name := "qemu-" + map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[program.Arch]
	for _, candidate := range []string{name + "-static", name} {
		if emulator, err := exec.LookPath(candidate); err == nil {
			return []string{emulator, file}, nil
		}
	}
	return nil, fmt.Errorf("%s is for %s, and running it here takes %s; install qemu-user-static",
		file, program.Arch, name)
}

// stageProgram puts at dest what runs a program on this machine, under dest's name.
func (b *Builder) stageProgram(files tree.Tree, dest, file string) error {
	file, err := b.executable(file)
	if err != nil {
		return err
	}
	words, err := commandFor(file)
	if err != nil || len(words) == 1 {
		files.Link(dest, file)
		return err
	}
	quote := func(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
	script := fmt.Sprintf("#!/bin/sh\nexec %s -0 \"$0\" %s \"$@\"\n", quote(words[0]), quote(words[1]))
	files[dest] = tree.Node{Mode: 0o755, Text: script}
	return nil
}

// executable copies a program that has lost its mode, as a download has.
func (b *Builder) executable(file string) (string, error) {
	if unix.Access(file, unix.X_OK) == nil {
		return file, nil
	}
	dir, err := os.MkdirTemp(b.Scratch, "program-")
	if err != nil {
		return "", err
	}
	copied := tree.Tree{}
	copied.Program("/program", file)
	return filepath.Join(dir, "bin", "program"), copied.WriteDir(filepath.Join(dir, "bin"))
}
