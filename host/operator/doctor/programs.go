package doctor

import (
	"bufio"
	"debug/elf"
	"io"
	"os"
	"path"
	"strings"
)

// checkProgram reports the first candidate that is there but cannot run, if none can.
func (r root) checkProgram(alternatives string) *Finding {
	var broken *Finding
	for _, file := range ProgramPaths(alternatives) {
		if !r.has(file) {
			continue
		}
		finding := r.checkRunnable(file)
		if finding == nil {
			return nil
		} else if broken == nil {
			broken = finding
		}
	}
	if broken != nil {
		return broken
	}
	return problem("add it to the image", "the program %s is missing", either(alternatives))
}

// ProgramPaths lists the files of which any one meets a component's need for a program.
func ProgramPaths(alternatives string) (files []string) {
	for name := range strings.SplitSeq(alternatives, "|") {
		if path.IsAbs(name) {
			files = append(files, name)
			continue
		}
		for _, dir := range []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"} {
			files = append(files, path.Join(dir, name))
		}
	}
	return files
}

func (r root) checkRunnable(name string) *Finding {
	if info, err := os.Stat(r.file(name)); err != nil || info.IsDir() || info.Mode()&0o111 == 0 {
		return problem("make it a file of mode 0755", "%s is not executable", name)
	}
	if needed := interpreter(r.file(name)); needed != "" && !r.has(needed) {
		return problem("add that, or use a static build or one for this C library", "%s needs %s, which is missing",
			name, needed)
	}
	return nil
}

// interpreter returns a script's shell or a program's dynamic loader, if it has one.
func interpreter(file string) string {
	f, err := os.Open(file)
	if err != nil {
		return ""
	}
	defer func() { _ = f.Close() }()
	const limit = 256 // the kernel's, for a script's first line
	if program, err := elf.NewFile(f); err == nil {
		for _, segment := range program.Progs {
			if segment.Type == elf.PT_INTERP {
				loader, _ := io.ReadAll(io.LimitReader(segment.Open(), limit))
				return strings.TrimRight(string(loader), "\x00")
			}
		}
		return ""
	}
	line, _ := bufio.NewReader(io.LimitReader(f, limit)).ReadString('\n')
	if command, isScript := strings.CutPrefix(line, "#!"); isScript && strings.TrimSpace(command) != "" {
		return strings.Fields(command)[0]
	}
	return ""
}
