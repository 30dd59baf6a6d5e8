package daemon_test

import (
	"encoding/xml"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/host/hosttest/misbehave"
	"keelson.dev/keelson/host/operator/cli"
)

// atTerminal returns what a command draws on a terminal.
func (d *device) atTerminal(environ []string, args ...string) string {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	d.must(err)
	defer func() { _ = screen.Close() }()
	d.must(unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	d.must(err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	d.must(err)
	go func() {
		cli.App{Root: d.root, Environ: environ, Stdout: terminal, Stderr: terminal}.Run(d.Context(), args)
		_ = terminal.Close()
	}()
	drawn, _ := io.ReadAll(screen) // a closed terminal ends with an error
	return string(drawn)
}

func TestOutputSuitsWhereItGoes(t *testing.T) {
	d := newDevice(t, installed{"core": misbehave.Well, "user": misbehave.Well}, bystanders)
	d.boot()
	if piped := d.expect("status --until-ready", 0, "user", "is ready"); strings.Contains(piped, "\x1b") {
		t.Errorf("a pipe got %q", piped)
	}
	const green, clearLine = "\x1b[32m", "\x1b[K"
	for variable, coloured := range map[string]bool{"TERM=vt100": true, "NO_COLOR=1": false} {
		drawn := d.atTerminal([]string{variable}, "status", "--until-ready")
		if strings.Contains(drawn, green) != coloured || !strings.Contains(drawn, clearLine) ||
			!strings.Contains(drawn, " user") {
			t.Errorf("with %s, a terminal got %q", variable, drawn)
		}
	}
	var picture struct {
		XMLName xml.Name `xml:"svg"`
	}
	d.must(xml.Unmarshal([]byte(d.expect("blame --svg", 0, "user")), &picture))
}
