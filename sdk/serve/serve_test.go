package serve_test

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wire"
	"keelson.dev/keelson/sdk/serve"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == "be-plugin" {
		serve.Plugin(sdk.Definition[struct{}]{Name: "widget", Version: "1.0", Summary: "Turns widgets."})
	}
	os.Exit(m.Run())
}

func TestRunByHandItSaysWhatItIs(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "/proc/self/exe", "be-plugin").CombinedOutput()
	want := "widget 1.0 is a Keelson plugin (protocol 1).\nTurns widgets.\n"
	if err == nil || !strings.HasPrefix(string(output), want) || !strings.Contains(string(output), "[plugins.widget]") {
		t.Errorf("got %v and:\n%s", err, output)
	}
}

func TestItExitsWhenTheLifelineEnds(t *testing.T) {
	plugin := exec.CommandContext(t.Context(), "/proc/self/exe", "be-plugin")
	plugin.Env = []string{
		wire.CookieKey + "=" + wire.CookieValue, wire.LifelineKey + "=0",
		wire.HostSocketKey + "=unused", "PLUGIN_UNIX_SOCKET_DIR=.",
	}
	plugin.Dir = t.TempDir()
	lifeline, _ := plugin.StdinPipe()
	stdout, _ := plugin.StdoutPipe()
	if err := plugin.Start(); err != nil {
		t.Fatal(err)
	}
	if line, err := bufio.NewReader(stdout).ReadString('\n'); !strings.HasPrefix(line, "1|1|unix|") {
		t.Fatalf("got handshake %q, %v", line, err)
	}
	if err := lifeline.Close(); err != nil {
		t.Fatal(err)
	}
	if err := plugin.Wait(); plugin.ProcessState.ExitCode() != 1 {
		t.Errorf("got %v", err)
	}
}
