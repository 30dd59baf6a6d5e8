package multus

import (
	"encoding/json"
	"fmt"
	"os"
	"path"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/cni"
	"keelson.dev/keelson/sdk/manifest"
)

type mode string

const (
	thin  mode = "thin"
	thick mode = "thick"

	daemonSet    = "kube-multus-ds"
	daemonConfig = "multus-daemon-config"
	// thinKubeconfig is in the engine's config folder.
	thinKubeconfig = "multus.d/multus.kubeconfig"
)

func (m mode) binary() string {
	if m == thick {
		return "multus-shim"
	}
	return "multus"
}

// recipe has Multus run the image's CNI plugins where they are, ahead of any
// copy, so that they follow every OS update and rollback.
func (m mode) recipe(imageDir string) addon.Recipe[cni.Folders] {
	recipe := addon.Recipe[cni.Folders]{
		Plugin:   name,
		Files:    []string{"multus-daemonset.yml"},
		Workload: sdk.DaemonSetReady(namespace, daemonSet).Object,
		Likely:   cni.Usual(),
		Observe:  cni.EngineFolders,
		Adjust: func(objects []sdk.Object, folders cni.Folders) ([]sdk.Object, error) {
			return m.adjust(objects, folders, imageDir)
		},
	}
	if m == thick {
		recipe.Files = []string{"multus-daemonset-thick.yml"}
		recipe.Expect = []sdk.Ref{addon.ConfigMap(namespace, daemonConfig)}
	}
	return recipe
}

func (m mode) adjust(objects []sdk.Object, folders cni.Folders, imageDir string) ([]sdk.Object, error) {
	workload := addon.Find(objects, "DaemonSet", daemonSet)
	folders.Redirect(workload)
	addon.KeepOffWitness(workload)
	// No pod gets a network without it, so it must not be evicted.
	manifest.PodSpec(workload)["priorityClassName"] = "system-node-critical"
	if m == thick {
		return objects, adjustThick(workload, addon.Find(objects, "ConfigMap", daemonConfig), folders, imageDir)
	}
	container := manifest.PodSpec(workload).Objects("containers")[0]
	container["args"] = append(container.Strings("args"),
		"--multus-kubeconfig-file-host="+path.Join(folders.Config, thinKubeconfig),
		"--additional-bin-dir="+imageDir,
		// Only with this does it renew its token and follow the primary network's config.
		"--cleanup-config-on-exit")
	return objects, nil
}

// adjustThick shows the daemon the plugins at the paths that they have on the node.
func adjustThick(workload, configMap sdk.Object, folders cni.Folders, imageDir string) error {
	const key, volume = "daemon-config.json", "image-cni-plugins"
	pod := manifest.PodSpec(workload)
	container := pod.Objects("containers")[0]
	for _, mount := range container.Objects("volumeMounts") {
		if mount.String("mountPath") == cni.Usual().Bin {
			mount["mountPath"] = folders.Bin
		}
	}
	pod["volumes"] = append(pod.Objects("volumes"), sdk.Object{"name": volume, "hostPath": sdk.Object{"path": imageDir}})
	container["volumeMounts"] = append(container.Objects("volumeMounts"), sdk.Object{
		"name": volume, "mountPath": imageDir, "readOnly": true,
	})
	addon.SetEnv(workload, "CNI_PATH", folders.Bin)
	// The plugins for every starting pod run inside this container's limits.
	container.Merge(sdk.Object{"resources": sdk.Object{"limits": sdk.Object{"cpu": nil, "memory": "512Mi"}}})

	var settings sdk.Object
	if err := json.Unmarshal([]byte(configMap.String("data", key)), &settings); err != nil || settings == nil {
		return fmt.Errorf("%s has no JSON object under %s; restore upstream's file", configMap.Ref(), key)
	}
	settings["binDir"] = imageDir
	return addon.SetJSON(configMap, key, settings)
}

// imagePluginDir returns the folder of this OS image's CNI plugins, since Multus takes only one.
func imagePluginDir(setup *sdk.Setup) string {
	if plugins, _ := os.ReadDir(setup.Path(cni.ImageDir)); len(plugins) > 0 {
		return cni.ImageDir
	}
	if _, err := os.Stat(setup.Path(cni.LibexecDir)); err == nil {
		return cni.LibexecDir
	}
	return cni.ImageDir
}
