package k3s

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/controlplane"
)

func TestAResetNeedsThePeersQuorumOrForce(t *testing.T) {
	const table = "datastore = 'etcd'\nsnapshots.dir = '/backup'"
	const snapshot = "/backup/manual-000001-20260101T000000Z.tar.gz"
	n := newNode(t, table)
	n.moveTo(newAddress())
	n.boot()
	r := n.joinState()
	r.Peers = []netip.Addr{newAddress()}
	must(t, store.WriteJSON(n.Host(), joinStateFile, r))
	n.WriteFile(snapshot, "keys")
	wantError(t, n.TryRun("", "reset", "--yes").Err, "to answer with a quorum", "--force")

	n.Run("reset", "--yes", "--factory", "--force")
	n.WriteFile(disk().ChangeFile(), "")
	n.reboot(table)
	n.Apply(membershipName)
	if n.has(joinStateFile) || n.has(snapshot) {
		t.Error("the record or the snapshot is left")
	}
}

func TestANodeThatHasLeftFoundsNoRival(t *testing.T) {
	n := newNode(t, "")
	must(t, disk().Record(n.Host(), disk().Departure(n.Host())))
	n.Board.Cluster.Endpoint = netip.AddrPortFrom(newAddress(), controlplane.APIPort).String()
	n.reboot("")
	n.Apply(membershipName)
	wantText(t, n.Check(membershipName).Message, "has left a cluster")
	n.Run("reset", "--yes")
	if n.Apply(membershipName); n.joinState().isBlank() {
		t.Error("it founds none after a reset")
	}
}

func TestARestoreIsRefusedWhileTheEndpointAnswers(t *testing.T) {
	other := httptest.NewTLSServer(http.NotFoundHandler())
	defer other.Close()
	n := newNode(t, "")
	n.Board.Cluster.Endpoint = other.Listener.Addr().String()
	n.configure("")
	wantError(t, n.TryRun("", "cluster", "restore", "-").Err, "a cluster answers at")
	other.Close()
	wantError(t, n.TryRun("", "cluster", "restore", "-").Err, "the snapshot is unusable")
}

func TestADamagedJoinStateIsRepairedFromItsBackupCopy(t *testing.T) {
	n := newNode(t, "")
	n.boot()
	whole := n.ReadFile(joinStateFile)
	for _, file := range []string{joinStateFile, store.BackupOf(joinStateFile)} {
		n.WriteFile(file, "")
		if n.boot(); n.ReadFile(file) != whole {
			t.Errorf("%s was not mended", file)
		}
	}
}

func TestAServerIsNotDisruptedWithoutAQuorum(t *testing.T) {
	n := newNode(t, "datastore = 'etcd'")
	n.moveTo(newAddress())
	n.boot()
	reboot := sdk.Disruption{Action: sdk.Reboot}
	must(t, n.Guard(datastoreName, reboot))
	r := n.joinState()
	r.Peers = []netip.Addr{newAddress(), newAddress()}
	must(t, r.save(n.Host()))
	wantError(t, n.Guard(datastoreName, reboot), "has no quorum")
}
