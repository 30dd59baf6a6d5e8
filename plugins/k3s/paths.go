package k3s

import (
	"path"

	"keelson.dev/keelson/plugins/internal/factoryreset"
	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

// k3s's own layout.
const (
	configFile      = "/etc/rancher/k3s/config.yaml"
	configDir       = configFile + ".d"
	adminKubeconfig = "/etc/rancher/k3s/k3s.yaml"
	passwordFile    = "/etc/rancher/node/password" //nolint:gosec // a path
	dataDir         = "/var/lib/rancher/k3s"
	unpackedDir     = dataDir + "/data"
	agentDir        = dataDir + "/agent"
	staticPodDir    = agentDir + "/pod-manifests"
	serverDir       = dataDir + "/server"
	tlsDir          = serverDir + "/tls"
	credDir         = serverDir + "/cred"
	dbDir           = serverDir + "/db"
	sqliteFile      = dbDir + "/state.db"
	sqliteLog       = sqliteFile + "-wal"
	etcdDir         = dbDir + "/etcd"
	etcdFile        = etcdDir + "/member/snap/db"
	etcdLog         = etcdDir + "/member/wal"
	tombstoneFile   = etcdDir + "/tombstone"
	kubeletCert     = agentDir + "/client-kubelet.crt"
	kubeletKey      = agentDir + "/client-kubelet.key"
	kubeletDir      = "/var/lib/kubelet"
	cniConfigDir    = "/etc/cni/net.d"
	cniBinDir       = "/opt/cni/bin"
)

// Keelson's additions.
const (
	ownDir         = sdk.StateDir + "/k3s"
	joinStateFile  = ownDir + "/membership.json"
	hostKubeconfig = ownDir + "/kubeconfig"
	failureFile    = ownDir + "/failed-download.json"
	releasesDir    = ownDir + "/releases"
	// binDir contains the link that the service runs, and k3s's other names.
	binDir        = ownDir + "/bin"
	unpackedFile  = unpackedDir + "/.synced"
	stagedDir     = serverDir + "/.restore"
	serviceFile   = sdk.RunDir + "/k3s/service.env"
	kubeletConfig = kubeletDir + "/config.yaml"
	// volumePluginDir is below the read-only /usr by default.
	volumePluginDir = kubeletDir + "/volumeplugins"
)

const (
	serviceName     = "k3s"
	systemNamespace = "kube-system"
)

func disk() nodestate.Disk {
	return nodestate.Disk{Engine: engineName, Service: serviceName, State: map[string][]string{
		serverDir:              {"db", "tls", "cred", "token", "agent-token", "node-token"},
		dataDir:                {"agent"},
		kubeletDir:             {"pods"},
		path.Dir(passwordFile): {path.Base(passwordFile)},
		path.Dir(configFile):   {path.Base(adminKubeconfig)},
		configDir:              {tokenDropIn},
		ownDir: {
			path.Base(joinStateFile), path.Base(store.BackupOf(joinStateFile)), path.Base(hostKubeconfig),
		},
	}}
}

// deviceData includes the volumes of k3s's local-storage.
func (d *driver) deviceData() sdk.DeviceData {
	data := factoryreset.KubeletData(kubeletDir, d.config.Kubelet)
	data.Paths = append(data.Paths, dataDir, serverDir, dataDir+"/storage")
	return data
}

func exists(host *sdk.Host, file string) bool {
	found, _ := store.Exists(host, file) // whatever uses it next reports a bad disk
	return found
}
