package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/plugins/internal/factoryreset"
	"keelson.dev/keelson/plugins/internal/nodeclock"
	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/durable"
)

// diskState is what earlier boots, or other hands, left on the disk.
type diskState string

const (
	fresh diskState = "fresh"
	// partial has some files, but etcd has never run, so nothing relies on them.
	partial      diskState = "partial"
	worker       diskState = "worker"
	controlPlane diskState = "control plane"
)

func lookAtDisk(host *sdk.Host) (diskState, error) {
	if hasData, err := store.Exists(host, etcdDir+"/member"); hasData || err != nil {
		return controlPlane, err
	}
	for _, dir := range []string{pkiDir, backupDir} {
		if hasKey, err := store.Exists(host, dir+"/"+clusterCA().key); hasKey || err != nil {
			return partial, err
		}
	}
	data, _ := os.ReadFile(host.Path(kubeletKubeconfig))
	if _, err := bootstrap.ParseKubeconfig(data); err == nil {
		return worker, nil
	}
	return fresh, nil
}

// hasEtcdData is also true if that is unknown.
func hasEtcdData(host *sdk.Host) bool {
	hasDatabase, databaseErr := store.Exists(host, databaseFile)
	hasLog, logErr := store.Exists(host, etcdDir+"/member/wal")
	return hasDatabase || hasLog || errors.Join(databaseErr, logErr) != nil
}

// prepareFolders finds a read-only one before anything is written.
func prepareFolders(host *sdk.Host, role sdk.Role) error {
	for _, folder := range []struct {
		path string
		mode fs.FileMode
	}{
		{kubernetesDir, 0o755}, {staticPodDir, 0o755}, {cniConfigDir, 0o755},
		{kubeletDir, 0o755}, {etcdDir, 0o700}, {backupDir, 0o700},
	} {
		if role == sdk.Worker && folder.path == etcdDir {
			continue
		}
		err := durable.MkdirAll(host.Path(folder.path), folder.mode)
		if err == nil {
			err = unix.Access(host.Path(folder.path), unix.W_OK)
		}
		if err != nil {
			return fmt.Errorf("%s must be writable and persistent, so mount storage there: %w", folder.path, err)
		}
	}
	if err := durable.MkdirAll(host.Path(cniBinDir), 0o755); err != nil {
		host.Log.Warn("add-ons will not be able to install CNI plugins", "folder", cniBinDir, "cause", err)
	}
	return nil
}

// checkClock refuses a time at which nothing that the authorities sign would be valid.
func checkClock(host *sdk.Host, now time.Time) error {
	if now.Before(nodeclock.Earliest()) {
		return fmt.Errorf("the clock says %s, and certificates issued now would soon be void: set the clock",
			now.UTC().Format(time.DateOnly))
	}
	for _, a := range []authority{clusterCA(), frontProxyCA(), etcdCA()} {
		switch pair, err := a.load(host.Path(pkiDir)); {
		case err != nil: // it is about to be made
		case now.Before(pair.Leaf.NotBefore):
			return fmt.Errorf("the clock says %s, but %s/%s was made at %s: set the clock",
				now.UTC().Format(time.DateTime), pkiDir, a.public, pair.Leaf.NotBefore.Format(time.DateTime))
		case now.After(pair.Leaf.NotAfter):
			return fmt.Errorf("%s/%s expired on %s: set the clock if it is wrong, "+
				"or else sign a new certificate with the same key",
				pkiDir, a.public, pair.Leaf.NotAfter.Format(time.DateOnly))
		}
	}
	return nil
}

// clusterState lists all that ties the node to one cluster, by folder.
func clusterState() map[string][]string {
	return map[string][]string{
		etcdDir: {"member"},
		kubernetesDir: {
			"pki", "admin.conf", "super-admin.conf", "controller-manager.conf",
			"scheduler.conf", "kubelet.conf", path.Base(hostKubeconfig),
		},
		staticPodDir: {"etcd.yaml", "kube-apiserver.yaml", controllerManager + ".yaml", scheduler + ".yaml"},
		kubeletDir:   {"pki", "pods"},
		ownDir: {
			path.Base(backupDir), path.Base(renderedFile), path.Base(joinStateFile), path.Base(store.BackupOf(joinStateFile)),
		},
	}
}

// disk tells package nodestate which files are this engine's cluster state.
func disk() nodestate.Disk {
	return nodestate.Disk{
		Engine: engineName, Service: kubeletService, Program: "the kubelet", State: clusterState(), Data: etcdDir + "/member",
	}
}

// deviceData leaves what else is in /etc/kubernetes, where an image may have put files that a node needs.
func (d *driver) deviceData() sdk.DeviceData {
	data := factoryreset.KubeletData(kubeletDir, d.config.Kubelet)
	data.Paths = append(data.Paths, etcdDir, stagedDir, kubernetesDir+"/*.conf", kubernetesDir+"/tmp")
	return data
}

func forgetClusterSettings(ctx context.Context, host *sdk.Host) error {
	return host.State.Delete(ctx, clusterSettingsKey)
}
