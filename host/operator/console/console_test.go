package console

import (
	"context"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/upgrade"
)

type summary string

func (s *summary) Brief() (*running.View, report.Device) {
	return &running.View{}, report.Device{Release: "v1.2.0", Summary: string(*s)}
}

func (*summary) NoteRead(context.Context) {}

func TestTheConsoleIsWrittenOnlyForAChangeAndAtAReadablePace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, why := hclog.NewNullLogger(), summary(`cannot read C:\new`)
		d := &Display{Env: feature.Env{Root: t.TempDir(), Log: log, Running: running.NewState(log)}, Reporter: &why}
		for path, content := range map[string]string{kernelConsole: "", upgrade.ReleaseFile: `{"version": "4.1"}`} {
			if err := durable.WriteFile(d.Path(path), []byte(content), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		update := func(wantAgain time.Duration, wantPrinted int) (issue string) {
			t.Helper()
			again, err := d.update(t.Context())
			printed, _ := os.ReadFile(d.Path(kernelConsole))
			if err != nil || again != wantAgain || strings.Count(string(printed), "\r\nStatus:") != wantPrinted {
				t.Fatalf("again in %s, error %v, and the console has:\n%s", again, err, printed)
			}
			text, _ := os.ReadFile(d.Path(issueFile))
			return string(text)
		}
		const first = "Node:     none yet\nAddress:  none yet\nVersion:  4.1 (Keelson v1.2.0)\n" +
			`Status:   cannot read C:\\new` + "\n\n"
		if got := update(0, 1); got != first {
			t.Errorf("agetty is given:\n%s", got)
		}
		why = "ready"
		update(readingTime, 1)
		time.Sleep(readingTime)
		if got := update(0, 2); !strings.Contains(got, "Status:   ready\n") {
			t.Errorf("agetty is given:\n%s", got)
		}
		time.Sleep(time.Hour)
		update(0, 2)
	})
}
