package trim

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestOnlyWhatCanBeReadAgainIsReleased(t *testing.T) {
	entry := func(addresses, access, file string, anonymous, swap int) string {
		return fmt.Sprintf("%s %s 00000000 fe:00 12    %s\nRss:   64 kB\nAnonymous:   %d kB\nSwap:   %d kB\nVmFlags: rd\n",
			addresses, access, file, anonymous, swap)
	}
	const program = "/usr/bin/my program"
	smaps := entry("1000-2000", "r-xp", program, 0, 0) +
		entry("2000-3000", "r--p", program, 4, 0) +
		entry("3000-4000", "r--p", program, 0, 4) +
		entry("4000-5000", "r--p", program, 0, 0) +
		entry("5000-6000", "rw-p", program, 0, 0) +
		entry("6000-7000", "r--p", "/var/lib/db", 0, 0) +
		entry("7000-8000", "r--p", "", 0, 0)
	if got, want := unchanged(smaps, program), []mapping{{0x1000, 0x2000}, {0x4000, 0x5000}}; !slices.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}

func TestTheProgramsPagesAreReleased(t *testing.T) {
	mapped := func() (kibibytes int) {
		rollup, err := os.ReadFile("/proc/self/smaps_rollup")
		_, rest, _ := strings.Cut(string(rollup), "Pss_File:")
		if _, scanErr := fmt.Sscan(rest, &kibibytes); err != nil || scanErr != nil {
			t.Fatal(err, scanErr)
		}
		return kibibytes
	}
	before := mapped()
	if releaseProgram(); mapped() >= before {
		t.Errorf("%d KiB were mapped, and no fewer are now", before)
	}
}
