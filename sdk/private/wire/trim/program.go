package trim

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// madviseCold is Linux's MADV_COLD, which package syscall lacks.
const madviseCold = 20

// releaseProgram lets go of the executable's pages, most of which only the start or a boot has touched.
// They stay cached, as the first that the kernel reclaims, so those still in use come back with no I/O.
func releaseProgram() {
	program, err := os.Readlink("/proc/self/exe")
	if err != nil {
		return
	}
	mappings, _ := os.ReadFile("/proc/self/smaps") // without it nothing is released
	for _, m := range unchanged(string(mappings), program) {
		for _, advice := range []uintptr{madviseCold, syscall.MADV_DONTNEED} {
			_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, m.start, m.end-m.start, advice) // it is only advice
		}
	}
}

type mapping struct{ start, end uintptr }

// unchanged finds the mappings of a file that can be read from it again. Being read-only is not
// enough: the loader of a position-independent program writes to some before it protects them.
func unchanged(smaps, file string) (found []mapping) {
	var (
		current  mapping
		readOnly bool
		copied   bool
	)
	for line := range strings.Lines(smaps) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), " "); {
		case !strings.HasSuffix(key, ":"):
			_, err := fmt.Sscanf(key, "%x-%x", &current.start, &current.end)
			readOnly, copied = err == nil && strings.HasPrefix(value, "r-") && strings.HasSuffix(value, " "+file), false
		case key == "Anonymous:" || key == "Swap:":
			copied = copied || strings.TrimSpace(value) != "0 kB"
		case key == "VmFlags:" && readOnly && !copied: // the mapping's last line
			found = append(found, current)
		}
	}
	return found
}
