//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/lab/labimages"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

const (
	backupDropIn = bootstrap.DropInDir + "/backup.toml"
	backupVolume = "/var/lib/local-storage/pvc-*"
	// backupApp writes without a break, and notes each start at which its data was not there.
	backupApp = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: kube-system}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: app, namespace: kube-system}
spec:
  terminationGracePeriodSeconds: 1
  containers:
  - name: app
    image: ` + labimages.ProbeImage + `
    command: [/usr/bin/sh, -c]
    args: ['[ -e /data/blob ] || echo x >>/data/empty; while echo x >>/data/log; do sleep 0.1; done']
    volumeMounts:
    - {name: data, mountPath: /data}
    - {name: usr, mountPath: /usr, readOnly: true}
    - {name: usr, mountPath: /lib, subPath: lib, readOnly: true}
    - {name: usr, mountPath: /lib64, subPath: lib64, readOnly: true}
  volumes:
  - {name: data, persistentVolumeClaim: {claimName: data}}
  - {name: usr, hostPath: {path: /usr}}
`
	backupAppWrites = "cd " + backupVolume + "; n=$(wc -l <log); sleep 0.3; [ $(wc -l <log) -gt $n ]"
)

// upBackupServer boots a neighbour that runs sshd, and returns the drop-in that backs up to a folder of it.
func upBackupServer(t *testing.T, lab rig.Lab, folder string) (server scenario.Node, dropIn string) {
	t.Helper()
	server = scenario.Up(t, lab, "nas", "--config", scenario.File(t, "board.toml",
		"cluster.engine = ''\n[plugins]\nnode.enabled = false\nmanifests.enabled = false\nfirewall.enabled = false\n"+
			fixture.DeviceBuild))
	server.Wait(t)
	server.Shell(t, `mkdir -p /var/nas /run/sshd; cd /var/nas
		for key in host client; do ssh-keygen -q -t ed25519 -N '' -f $key; done
		/usr/sbin/sshd -f /dev/null -h /var/nas/host -o AuthorizedKeysFile=/var/nas/client.pub \
			-o 'Subsystem=sftp internal-sftp' -E /var/nas/log`)
	summary, err := server.Rig.Summary(t.Context())
	scenario.Must(t, err)
	return server, fmt.Sprintf(`[plugins.backup]
repository = "sftp:root@%s:/var/nas/%s"
password = "correct horse battery staple"
silence = "300ms"
sftp.host_keys = [%q]
sftp.private_key = """
%s
"""
`, summary.Address, folder, server.Shell(t, "cat /var/nas/host.pub"), server.Shell(t, "cat /var/nas/client"))
}

func withDropIn(t *testing.T, content, dest string) []string {
	t.Helper()
	return []string{"--add", scenario.File(t, "drop-in.toml", content) + ":" + dest}
}

func awaitSummary(t *testing.T, node scenario.Node, words string) {
	t.Helper()
	node.AwaitStatus(t, words, func(s scenario.Status) bool { return strings.Contains(s.Summary, words) })
}

func TestDeviceBackup(t *testing.T) {
	board := scenario.File(t, "board.toml", "[plugins.local-storage]\n"+fixture.DeviceBuild)
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		if init != osimage.Systemd {
			scenario.Soak(t)
		}
		lab := scenario.NewLab(t)
		server, dropIn := upBackupServer(t, lab, "site")
		options := append(withDropIn(t, dropIn, backupDropIn), "--init", string(init), "--config", board)
		old := scenario.Up(t, lab, "old", options...)
		old.Wait(t)
		old.Shell(t, "ctr images import "+osimage.ArchiveDir+"/probe.tar")
		send(t, old, backupApp, "/run/app.yaml")
		old.Await(t, "the app to be made", "kubectl apply --filename=/run/app.yaml")
		old.Shell(t, "kubectl create secret generic word --from-literal=word=swordfish")
		old.Await(t, "the app to write", backupAppWrites)
		id, digest := old.Shell(t, clusterID), "cd "+backupVolume+"; sha256sum blob; stat -c '%n %a %u' . blob; cat empty"
		want := old.Shell(t, "(cd "+backupVolume+"; head -c 96M /dev/urandom >blob; chown 1234 blob; chmod 2770 .); "+digest)

		scenario.Step(t, "a volume in use is copied with its pod paused", func(t *testing.T) {
			wantOutput(t, old, "keelson backup now 2>&1 | cut -d' ' -f1-2", "Backup 1")
			wantOutput(t, old, "keelson backup list --json | jq -c 'map([.clusterState, (.folders | length), .changing])'",
				"[[true,1,[]]]")
			wantOutput(t, server, "ls /var/nas/site/snapshots | wc -l", "3")
			old.Shell(t, backupAppWrites)
		})
		spare := scenario.Up(t, lab, "spare", options...)
		scenario.Step(t, "a blank box beside the living one does not restore", func(t *testing.T) {
			awaitSummary(t, spare, "node old, which runs at")
			wantOutput(t, spare, "sleep 4; find /var/lib /etc/kubernetes -name 'pvc-*' -o -name ca.key -o -name member", "")
			awaitSummary(t, spare, "node old, which runs at")
		})
		scenario.Step(t, "the restore is cut by a power failure", func(t *testing.T) {
			old.Cut(t)
			// Without its link the download cannot finish before the power goes.
			spare.Await(t, "the download", `timeout 30 sh -c 'until ls /var/lib/local-storage/.keelson-restoring-*/pvc-*/blob
				do sleep 0.02; done 2>/dev/null'; ip link set eth0 down`)
			wantOutput(t, spare, "sync -f /var/lib; ls /var/lib/local-storage", "")
			spare.Cut(t)
			spare.Up(t)
			scenario.Must(t, old.Rig.Down(t.Context()))
		})
		scenario.Step(t, "the replacement has the same cluster and the same bytes", func(t *testing.T) {
			wantCluster(t, spare, id)
			wantOutput(t, spare, "kubectl get nodes --output=name", "node/old")
			wantOutput(t, spare, "kubectl get secret word --output=jsonpath={.data.word} | base64 -d", "swordfish")
			spare.Shell(t, "ctr images import "+osimage.ArchiveDir+"/probe.tar")
			spare.Await(t, "the app to write", backupAppWrites)
			wantOutput(t, spare, digest, want)
			wantOutput(t, spare, "find /var/lib/keelson/backup -name '*.tar.gz'; ls -A /var/lib/local-storage | wc -l", "1")
		})
		scenario.Step(t, "it goes on with the backups, and prunes", func(t *testing.T) {
			scenario.Soak(t)
			send(t, spare, "[plugins.backup]\nevery = '5s'\nkeep = 1\n", bootstrap.DropInDir+"/often.toml")
			spare.Run(t, "keelson", "reload")
			spare.Await(t, "a later backup alone", "keelson backup list --json | jq -e 'length == 1 and .[0].number > 1'")
			t.Log(spare.Shell(t, "keelson backup list"))
			wantOutput(t, spare, "(grep -rls 'correct horse' /var/log /run; keelson status | grep 'correct horse') | cat", "")
		})
		scenario.Step(t, "a server with another key is not trusted", func(t *testing.T) {
			scenario.Soak(t)
			other := fmt.Sprintf("plugins.backup.sftp.host_keys = [%q]", server.Shell(t, "cat /var/nas/client.pub"))
			send(t, spare, other, bootstrap.DropInDir+"/other.toml")
			spare.Run(t, "keelson", "reload")
			wantRefused(t, spare, "keelson backup list", "Host key verification failed")
		})
	})
}

// TestDeviceBackupAfterAReset has a drop-in that comes late, as from a stick, on the engine that the others do not use.
func TestDeviceBackupAfterAReset(t *testing.T) {
	scenario.Soak(t)
	lab := scenario.NewLab(t)
	_, dropIn := upBackupServer(t, lab, "site")
	dropIn += "[plugins.node]\ndata_folders = ['/var/lib/shop']\n"
	board := "cluster.engine = 'k3s'\n[plugins.backup]\nfolders = ['/var/lib/shop']\n" + fixture.DeviceBuild
	node := scenario.Up(t, lab, "a", slices.Concat(scenario.WithK3s(t), withDropIn(t, dropIn, backupDropIn),
		[]string{"--config", scenario.File(t, "board.toml", board)})...)
	node.Wait(t)
	id := node.Shell(t, clusterID)
	node.Shell(t, "mkdir /var/lib/shop; echo 42 >/var/lib/shop/orders; keelson backup now")

	scenario.Step(t, "after a factory reset, the new cluster does not write over the old", func(t *testing.T) {
		rebootedBy(t, node, "keelson reset --yes --factory")
		node.Await(t, "a new cluster", "keelson wait --timeout 5s; now=$("+clusterID+"); [ $now != "+id+" ]")
		wantOutput(t, node, "ls -A /var/lib/shop; find /var/lib/keelson -name 'backup*'", "")
		send(t, node, dropIn, backupDropIn)
		node.Shell(t, "keelson reload; keelson wait")
		wantRefused(t, node, "keelson backup now", "was made by another device")
	})
	scenario.Step(t, "a reset then restores", func(t *testing.T) {
		rebootedBy(t, node, "keelson reset --yes")
		wantCluster(t, node, id)
		wantOutput(t, node, "cat /var/lib/shop/orders; keelson backup now | cut -d' ' -f1-2", "42\nBackup 2")
	})
}

func TestDeviceBackupOfASite(t *testing.T) {
	scenario.Soak(t)
	s := site{lab: scenario.NewLab(t), plan: fixture.Folder(t.TempDir())}
	_, dropIn := upBackupServer(t, s.lab, "{name}")
	scenario.Must(t, s.plan.PlanSite(t.Context(), "a=control-plane", "x=worker"))
	board := "[plugins.kube-vip]\n[plugins.backup]\nfolders = ['/var/lib/shop']\n" + fixture.DeviceBuild
	s.options = slices.Concat(scenario.WithKubeVIP(t), withDropIn(t, dropIn, backupDropIn),
		[]string{"--config", scenario.File(t, "board.toml", board)})
	a, x := s.up(t, "a", osimage.Systemd), s.up(t, "x", osimage.OpenRC)
	waitForAll(t, a, x)
	id := a.Shell(t, clusterID)
	for _, node := range []scenario.Node{a, x} {
		node.Shell(t, "mkdir /var/lib/shop; hostname >/var/lib/shop/orders; keelson backup now")
	}
	replace := func(t *testing.T, node scenario.Node, init osimage.Init) {
		scenario.Must(t, node.Rig.Down(t.Context()))
		s.up(t, node.Rig.Name, init)
		waitForAll(t, a, x)
		wantOutput(t, node, "cat /var/lib/shop/orders", node.Rig.Name)
		wantCluster(t, a, id)
	}
	scenario.Step(t, "a blank worker hears the living one through its firewall", func(t *testing.T) {
		x.Shell(t, `nft 'table inet hide { chain in { type filter hook input priority 0; tcp dport 10250 drop; }; }'`)
		twin := s.upWith(t, "twin", s.plan.DropIn("x")...)
		awaitSummary(t, twin, "node x, which runs at")
		scenario.Must(t, twin.Rig.Down(t.Context()))
	})
	scenario.Step(t, "a blank worker gets its folders, and joins the cluster as it is now", func(t *testing.T) {
		a.Shell(t, "kubectl create configmap later")
		replace(t, x, osimage.OpenRC)
		a.Shell(t, "kubectl get configmap later")
	})
	scenario.Step(t, "a blank control plane restores the cluster under its worker", func(t *testing.T) {
		replace(t, a, osimage.Systemd)
		wantRefused(t, a, "kubectl get configmap later", "NotFound")
	})
}

func TestDeviceBackupOfAnApp(t *testing.T) {
	scenario.Soak(t)
	s, lab := newShop(t, strings.TrimPrefix(fixture.DeviceBuild, "\n[build]")), scenario.NewLab(t)
	board := s.freeze(t)
	node := scenario.Up(t, lab, "old", board...)
	_, dropIn := upBackupServer(t, lab, "site")
	bundle := s.pack(t, fixture.AppVersion{Word: "two", Layer: "2", Component: quickSettle}, "1.1", "supplier")
	awaitShop(t, node, "1.0 image ready", "one")
	installApp(t, node, bundle)
	send(t, node, dropIn, backupDropIn)
	node.Shell(t, "keelson reload; keelson backup now")
	scenario.Must(t, node.Rig.Down(t.Context()))

	node = scenario.Up(t, lab, "new", append(board, withDropIn(t, dropIn, backupDropIn)...)...)
	awaitShop(t, node, "1.1 bundle ready", "two")
}
