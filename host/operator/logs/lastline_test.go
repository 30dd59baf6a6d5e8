package logs_test

import (
	"testing"

	"keelson.dev/keelson/host/operator/logs"
	"keelson.dev/keelson/sdk/private/durable"
)

func TestTheLastLogLineIsTheSameForEachCrash(t *testing.T) {
	root := t.TempDir()
	for log, want := range map[string]string{
		"": "",
		"E1231 10:59:15.428528   30279 run.go:72] \"command failed\" err=\"bad\"\n\n":  `"command failed" err="bad"`,
		"time=\"2026-12-31T10:56:25Z\" level=fatal msg=bad\n":                          "level=fatal msg=bad",
		"panic: old\n\tmain.go:1 +0x1d\ncontainerd: bad\n":                             "containerd: bad",
		"panic: bad\n\ngoroutine 1 [running]:\nmain.main()\n\t/src/main.go:12 +0x1d\n": "panic: bad",
	} {
		if err := durable.WriteFile(root+"/var/log/a.log", []byte(log), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := logs.LastLine(t.Context(), root, "a"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
