package board

import (
	"os"
	"strings"
	"testing"
)

func TestMistakesInTheBootChainAreNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	write := func(name, text string) {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("board.dtb", devicetreeMagic)
	write("board.dts", "/dts-v1/;")
	const fit = "arch = 'arm64'\nos.fit = { devicetree = 'board.dtb', load_address = 0x48000000 }\n"
	for table, want := range map[string]string{
		fit:                                     "",
		fit + "os.kernel = 'none'":              "need a kernel",
		strings.Replace(fit, "arm", "amd", 1):   "is for arm64",
		strings.Replace(fit, "dtb", "dts", 1):   "not a compiled device tree",
		strings.Replace(fit, "00 }", "10 }", 1): "multiple of 2MiB",
		"os.boot_certificate = 'absent.crt'":    "there is no",
		"os.boot_certificate = 'board.dts'":     "no certificate",
	} {
		write("board.toml", "[build]\n"+table)
		_, err := Load("board.toml", Overrides{})
		if (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %v, want %q", table, err, want)
		}
	}
}
