package k3s

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/k3srelease"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const (
	next         = "v1.35.0+k3s1"
	downloadName = "k3s-download"
)

func TestADownloadIsVerifiedAndHasOneAttempt(t *testing.T) {
	var asked atomic.Int32
	var whole atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if asked.Add(1); r.URL.Path != "/"+next+"/"+(k3srelease.Release{Arch: runtime.GOARCH}).Program() {
			http.NotFound(w, r)
		} else if _, _ = fmt.Fprint(w, script(next)); !whole.Load() {
			_, _ = fmt.Fprint(w, "# spoiled")
		}
	}))
	defer server.Close()
	table := fmt.Sprintf("download = { version = %q, url = %q, sha256 = '%x' }",
		next, server.URL, sha256.Sum256([]byte(script(next))))

	n := newNode(t, table)
	n.Apply(membershipName)
	wantText(t, n.Check(programName).Message, "the download of k3s "+next)
	for range 2 {
		wantError(t, n.TryApply(downloadName), "has checksum", "keelson k3s retry-download")
		n.reboot(table)
	}
	if n.boot(); asked.Load() != 1 || n.runs() != k3srelease.Program || n.has(keptProgram(next).path) {
		t.Errorf("after %d requests it runs %s", asked.Load(), n.runs())
	}

	whole.Store(true)
	n.Run("k3s", "retry-download")
	n.Converge(downloadName)
	if !n.boot() || n.runs() != keptProgram(next).path {
		t.Errorf("it runs %s", n.runs())
	}
}

func TestAServerThatIsNotReachedUsesUpNoAttempt(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	server.Close()
	n := newNode(t, fmt.Sprintf("download = { version = %q, url = %q, sha256 = %q }",
		next, server.URL, strings.Repeat("0", 64)))
	if wantError(t, n.TryApply(downloadName), "refused"); n.has(failureFile) {
		t.Error("the attempt was saved")
	}
}

func TestASlotOnTrialRunsTheBinaryOfTheOtherSlot(t *testing.T) {
	n := newNode(t, "")
	n.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "false")
	n.boot()
	n.WriteFile(sqliteFile, "data")

	n.carry(next)
	n.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "true")
	n.reboot("datastore = 'etcd'")
	if n.boot(); n.runs() != keptProgram(current).path || n.joinState().Etcd {
		t.Fatalf("on trial it runs %s, on etcd: %t", n.runs(), n.joinState().Etcd)
	}
	n.Kube.Handle("/version", func(sdk.Request) ([]byte, error) {
		return []byte(`{"gitVersion": "` + current + `"}`), nil
	})
	if status := n.Check(wellknown.KubernetesVersion); !status.Ready ||
		!strings.Contains(fmt.Sprint(status.Warnings), "to be committed") {
		t.Errorf("on trial: %+v", status)
	}

	n.configure("")
	n.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "false")
	if !n.boot() || n.runs() != k3srelease.Program || len(defaults().Snapshots.List(n.Host(), "before-upgrade")) != 1 {
		t.Errorf("once committed it runs %s, or took no snapshot", n.runs())
	}
	wantText(t, n.Check(wellknown.KubernetesVersion).Message, "the API server to run 1.35.0")
	if n.boot(); n.has(keptProgram(current).path) {
		t.Error("the old binary is still kept")
	}

	n.carry("v1.37.0+k3s1")
	n.reboot("")
	if n.boot(); n.runs() != keptProgram(next).path {
		t.Errorf("a minor version was skipped: it runs %s", n.runs())
	}
	wantError(t, n.TryApply(wellknown.KubernetesVersion), "would skip a minor version")
}

func TestAnOlderMinorVersionIsRefused(t *testing.T) {
	n := newNode(t, "")
	n.boot()
	n.carry("v1.33.4+k3s1")
	n.reboot("")
	wantError(t, n.TryApply(programName), "cannot go back")
}
