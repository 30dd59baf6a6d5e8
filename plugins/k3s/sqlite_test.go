package k3s

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/nodestate"
)

// findProgram finds what a test needs on PATH or in $KEELSON_TEST_PROGRAMS.
func findProgram(t *testing.T, name, wayOut string) string {
	t.Helper()
	for _, candidate := range []string{filepath.Join("/", os.Getenv("KEELSON_TEST_PROGRAMS"), name), name} {
		if found, err := exec.LookPath(candidate); err == nil {
			return found
		}
	}
	if os.Getenv("CI") == "true" {
		t.Fatalf("there is no %s: %s", name, wayOut)
	}
	t.Skipf("there is no %s: %s", name, wayOut)
	return ""
}

func TestASnapshotOfABusySQLiteIsWhole(t *testing.T) {
	sqlite := findProgram(t, "sqlite3", `run "sudo make deps"`)
	n := newNode(t, "")
	n.boot()
	must(t, os.MkdirAll(n.Path(dbDir), 0o700))
	// Every transaction rewrites all rows alike, and each is followed by a checkpoint.
	writer := exec.CommandContext(t.Context(), sqlite, "-bail", n.Path(sqliteFile))
	input, err := writer.StdinPipe()
	must(t, err)
	output, err := writer.StdoutPipe()
	must(t, err)
	must(t, writer.Start())
	defer func() { _, _ = input.Close(), writer.Wait() }()
	go func() {
		_, err := fmt.Fprintln(input, `.timeout 600000
.output /dev/null
PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF; PRAGMA wal_autocheckpoint=1;
CREATE TABLE kine AS SELECT 0 AS turn, randomblob(2000) AS value FROM generate_series(1, 1000);
.output
SELECT 'begun';`)
		for err == nil {
			_, err = fmt.Fprintln(input, "UPDATE kine SET turn = turn + 1, value = randomblob(2000); --",
				strings.Repeat(" ", 8000))
		}
	}()
	_, err = bufio.NewReader(output).ReadString('\n')
	must(t, err)
	for range 8 {
		copied := t.TempDir()
		must(t, copySQLite(t.Context(), n.Host(), copied))
		verdict, err := exec.CommandContext(t.Context(), sqlite, filepath.Join(copied, databaseName),
			"PRAGMA integrity_check; SELECT count(*), count(DISTINCT turn) FROM kine").CombinedOutput()
		if string(verdict) != "ok\n1000|1\n" {
			t.Fatalf("the copy is torn: %s (%v)", verdict, err)
		}
	}
}

func TestSQLiteMovesToEtcdAndBack(t *testing.T) {
	const api = "kube-apiserver"
	n := newNode(t, "")
	n.boot()
	n.WriteFile(sqliteFile, "objects")
	n.WriteFile(sqliteLog, "later objects")
	n.Board.Cluster.Endpoint = "192.0.2.9:6443"
	if n.configure(""); !n.boot() {
		t.Fatal("k3s was not restarted")
	}
	wantText(t, n.dropIn(tokenDropIn), "cluster-init: true")
	wantError(t, n.TryRun("", "cluster", "invite", "--role", "worker").Err, "yet to move")

	// k3s has crashed half-way, and the init system has started it on what etcd had by then.
	n.WriteFile(etcdFile, "some objects")
	if n.Apply(api); n.Services.Running(serviceName) || n.Check(api).Ready {
		t.Fatal("the API was used with a part of the data")
	}
	if n.boot(); n.has(etcdDir) || n.ReadFile(sqliteFile) != "objects" {
		t.Fatal("k3s was not made to begin again")
	}

	n.WriteFile(etcdFile, "all objects")
	must(t, os.Rename(n.Path(sqliteFile), n.Path(sqliteFile+".migrated")))
	n.Converge(api)
	n.WriteFile(sqliteFile, "a stray file")
	n.Board.Cluster.Endpoint = ""
	n.reboot("")
	if n.boot(); !n.has(etcdFile) || !n.joinState().Etcd {
		t.Fatal("etcd's data was given up unasked")
	}

	snapshot := defaults().Snapshots.List(n.Host(), "before-etcd")[0]
	wantError(t, n.TryRun(n.ReadFile(snapshot)[:200], "cluster", "restore", "-").Err, "nothing has changed")
	n.Run("cluster", "restore", snapshot)
	n.reboot("")
	n.boot()
	if got := n.ReadFile(sqliteFile) + ", " + n.ReadFile(sqliteLog); got != "objects, later objects" ||
		strings.Contains(n.dropIn(tokenDropIn), "cluster-init") || n.has(etcdDir) {
		t.Errorf("it is not back on SQLite: %q, %s", got, n.dropIn(tokenDropIn))
	}
	if aside, _ := filepath.Glob(n.Path(serverDir + "/" + nodestate.BackupDir + "/*/db/etcd/member")); len(aside) != 1 {
		t.Error("etcd's data is lost")
	}
}

func TestAResetLeavesNoKey(t *testing.T) {
	n := newNode(t, "")
	n.boot()
	n.WriteFile(sqliteFile, "objects")
	old := n.joinState()
	n.Run("reset", "--yes")
	n.reboot("")
	n.boot()
	must(t, filepath.WalkDir(n.Root, func(file string, _ os.DirEntry, err error) error {
		content, _ := os.ReadFile(file)
		for _, secret := range []string{strings.Split(old.Keys["ca.key"], "\n")[1], old.serverToken(0), "objects"} {
			if strings.Contains(string(content), secret) {
				t.Errorf("%s is the old cluster's", file)
			}
		}
		return err
	}))
}
