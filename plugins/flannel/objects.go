package flannel

import (
	"context"
	"errors"
	"slices"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/cni"
	"keelson.dev/keelson/sdk/manifest"
)

const (
	namespace = "kube-flannel"
	daemonSet = "kube-flannel-ds"
	configMap = "kube-flannel-cfg"
)

type network struct {
	config
	cluster sdk.ClusterConfig
}

func (n network) recipe() addon.Recipe[site] {
	return addon.Recipe[site]{
		Plugin:   name,
		Files:    []string{"kube-flannel.yml"},
		Workload: sdk.DaemonSetReady(namespace, daemonSet).Object,
		Expect:   []sdk.Ref{addon.ConfigMap(namespace, configMap)},
		Likely:   site{folders: cni.Usual()},
		Observe:  n.observe,
		Adjust:   n.adjust,
	}
}

func (n network) adjust(objects []sdk.Object, at site) ([]sdk.Object, error) {
	workload := addon.Find(objects, "DaemonSet", daemonSet)
	at.folders.Redirect(workload)
	pod := manifest.PodSpec(workload)
	// A node without it is never Ready, whatever taints the board gives that node.
	pod["tolerations"] = []sdk.Object{{"operator": "Exists"}}
	n.adjustDaemon(pod.Objects("containers")[0])
	at.api.Point(workload)
	settings := addon.Find(objects, "ConfigMap", configMap)
	return objects, errors.Join(
		addon.SetJSON(settings, "net-conf.json", n.netConf()),
		addon.SetJSON(settings, "cni-conf.json", cniConf()))
}

func (n network) adjustDaemon(container sdk.Object) {
	// Left alone, flannel takes the default route's interface, and exits if there is none.
	container["env"] = append(container.Objects("env"),
		sdk.Object{"name": "NODE_ADDRESS", "valueFrom": sdk.Object{"fieldRef": sdk.Object{"fieldPath": "status.hostIP"}}})
	args := append(container.Strings("args"), "--iface="+nodeAddress)
	if !n.Masquerade {
		args = slices.DeleteFunc(args, func(arg string) bool { return arg == "--ip-masq" })
	}
	container["args"] = args
	// Every boot waits for this probe, which upstream first runs after 5 to 15 seconds.
	if probe := container.Object("readinessProbe"); probe != nil {
		probe.Merge(sdk.Object{"initialDelaySeconds": nil, "periodSeconds": 2})
	}
}

func (n network) netConf() sdk.Object {
	conf := sdk.Object{"EnableNFTables": n.NFTables, "Backend": sdk.Object{"Type": n.Backend}}
	for _, subnet := range n.cluster.PodSubnets() {
		if subnet.Addr().Is6() {
			conf.Merge(sdk.Object{"EnableIPv6": true, "IPv6Network": subnet.String()})
		} else {
			conf["Network"] = subnet.String()
		}
	}
	if conf["Network"] == nil {
		conf["EnableIPv4"] = false
	}
	return conf
}

func cniConf() sdk.Object {
	return sdk.Object{
		"cniVersion": "0.3.1",
		"name":       cni.Network,
		"plugins": []sdk.Object{{
			"type": "flannel", "dataDir": "/run/cni/flannel",
			// Unless told, the plugin masquerades whenever the daemon does not.
			"delegate": sdk.Object{"hairpinMode": true, "isDefaultGateway": true, "forceAddress": true, "ipMasq": false},
			"ipam":     sdk.Object{"dataDir": cni.LeaseDir},
		}, {
			"type": "portmap", "capabilities": sdk.Object{"portMappings": true},
		}},
	}
}

// nodeAddress is expanded by the kubelet.
const nodeAddress = "$(NODE_ADDRESS)"

// site is what flannel's objects take from the running device.
type site struct {
	folders cni.Folders
	// api avoids a crash and its back-off at each reboot: flannel starts beside
	// kube-proxy, and exits if the API's Service does not work yet.
	api addonkit.DirectAPI
}

func (n network) observe(ctx context.Context, host *sdk.Host) (at site, err error) {
	if at.folders, err = cni.EngineFolders(ctx, host); err != nil {
		return at, err
	}
	at.api, err = addonkit.FindDirectAPI(ctx, host, n.cluster, nodeAddress)
	return at, err
}
