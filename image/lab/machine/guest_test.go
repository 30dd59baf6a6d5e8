package machine

import (
	"os/exec"
	"path/filepath"
	"testing"
)

func TestGuestScriptRunsTheCommandAsGiven(t *testing.T) {
	for _, c := range []struct {
		command []string
		output  string
		code    int
	}{
		{[]string{"printf", "%s|", "it's", "$HOME *", "", "a\nb"}, "it's|$HOME *||a\nb|", 0},
		{[]string{"sh", "-c", "echo $GIVEN >&2; exit 7"}, "a b\n", 7},
		{[]string{"sh", "-c", "kill -KILL $$"}, "", 137},
	} {
		cmd := exec.Command("bash", "-c", guestScript(filepath.Join(t.TempDir(), "pid"), c.command, []string{"GIVEN=a b"}))
		output, err := cmd.CombinedOutput()
		if string(output) != c.output || cmd.ProcessState.ExitCode() != c.code {
			t.Errorf("%q gave %q and %v, want %q and exit code %d", c.command, output, err, c.output, c.code)
		}
	}
}
