package osimage

import (
	"bufio"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
)

// This file reads segments, as the loader does. elf.File's own methods read
// sections, which conda's relocation leaves wrong in some programs.

// Program describes an executable file. It is zero for a script.
type Program struct {
	// Arch is amd64 or arm64, or ELF's name for any other.
	Arch string
	// Loader is the path of the dynamic loader. It is empty for a static program.
	Loader string
}

// Inspect reads a program's header.
func Inspect(path string) (Program, error) {
	file, err := os.Open(path)
	if err != nil {
		return Program{}, err
	}
	defer func() { _ = file.Close() }()
	if start, _ := bufio.NewReader(file).Peek(2); string(start) == "#!" {
		return Program{}, nil
	}
	binary, err := elf.NewFile(file)
	if err != nil {
		return Program{}, fmt.Errorf("%s is neither a Linux program nor a script", path)
	}
	loader, err := loaderOf(binary)
	return Program{Arch: archOf(binary), Loader: loader}, err
}

func archOf(file *elf.File) string {
	known := map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}
	return cmp.Or(known[file.Machine], file.Machine.String())
}

// loaderOf returns the path of a program's loader, or "" if it has none.
func loaderOf(file *elf.File) (string, error) {
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			return readString(segment.Open())
		}
	}
	return "", nil
}

func readString(r io.Reader) (string, error) {
	text, err := bufio.NewReader(r).ReadString(0)
	return strings.TrimSuffix(text, "\x00"), err
}

// Libraries returns the names of the libraries that a 64-bit program needs.
func Libraries(path string) ([]string, error) {
	file, err := elf.Open(path)
	if err != nil {
		return nil, fmt.Errorf("it is not a Linux program: %w", err)
	}
	defer func() { _ = file.Close() }()
	dynamic := map[elf.DynTag][]uint64{}
	for _, segment := range file.Progs {
		if segment.Type != elf.PT_DYNAMIC {
			continue
		}
		entries := make([]elf.Dyn64, segment.Filesz/uint64(binary.Size(elf.Dyn64{})))
		if err := binary.Read(segment.Open(), file.ByteOrder, entries); err != nil {
			return nil, err
		}
		for _, entry := range entries {
			dynamic[elf.DynTag(entry.Tag)] = append(dynamic[elf.DynTag(entry.Tag)], entry.Val)
		}
	}
	var names []string
	for _, offset := range dynamic[elf.DT_NEEDED] {
		if len(dynamic[elf.DT_STRTAB]) == 0 {
			return nil, errors.New("it has no string table")
		}
		name, err := stringAt(file, dynamic[elf.DT_STRTAB][0]+offset)
		if err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}

func stringAt(file *elf.File, address uint64) (string, error) {
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_LOAD && address >= segment.Vaddr && address < segment.Vaddr+segment.Filesz {
			return readString(io.NewSectionReader(segment, int64(address-segment.Vaddr), math.MaxInt32))
		}
	}
	return "", errors.New("a library's name lies outside the file")
}
