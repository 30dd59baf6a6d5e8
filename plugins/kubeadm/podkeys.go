package kubeadm

import (
	"context"
	"path"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// authoritiesAnnotation restarts a pod when the authorities change, since it reads some of them only once.
const authoritiesAnnotation = "keelson.dev/authorities"

// giveKeys has a static pod follow the keys on the disk. It also serves a pod that an older release has made.
func giveKeys(ctx context.Context, host *sdk.Host, name string, pod sdk.Object) error {
	file := clusterCA().public
	if name == etcdPod {
		file = etcdCA().public
	}
	bundle, err := host.ReadFile(ctx, path.Join(pkiDir, file))
	if err != nil {
		return err
	}
	container, keys := manifest.Containers(pod)[0], bootstrap.KeyIDs(string(bundle))
	revision := strings.Join(keys, " ")
	switch {
	case name == etcdPod:
		revision = trustOf(string(bundle)) // it loads its own certificates by itself
	case name == apiServer && !hasEncryptionFlag(strings.Join(container.Strings("command"), " ")):
		setFlags(container, map[string]string{encryptionFlag: encryptionFile, encryptionFlag + "-automatic-reload": "true"})
	case name == controllerManager && len(keys) > 1:
		setFlags(container, map[string]string{"cluster-signing-cert-file": signerCert, "cluster-signing-key-file": keyOf(signerCert)})
	}
	pod.Set(sdk.Fingerprint([]byte(revision))[:16], "metadata", "annotations", authoritiesAnnotation)
	return nil
}

// awaitPods is ready once the control plane on this node runs with the authorities that are on its disk.
func awaitPods(ctx context.Context, host *sdk.Host, node string) (sdk.Status, error) {
	for _, name := range []string{etcdPod, apiServer, controllerManager, scheduler} {
		files, err := staticPods(name)(ctx, host)
		if err != nil {
			return sdk.Status{}, err
		}
		wanted, err := manifest.Parse(name, files[0].Content)
		if err != nil {
			return sdk.Status{}, err
		}
		mirror := sdk.Ref{APIVersion: "v1", Kind: "Pod", Namespace: systemNamespace, Name: name + "-" + node}
		pod, err := host.Kube.Get(ctx, mirror)
		if at := []string{"metadata", "annotations", authoritiesAnnotation}; pod.String(at...) != wanted[0].String(at...) {
			return sdk.Waiting("the kubelet to restart %s", name), sdk.IgnoreNotFound(err)
		}
		if status, err := host.Kube.Check(ctx, sdk.Condition{Object: mirror}); !status.Ready {
			return status, err
		}
	}
	return sdk.Ready(), nil
}
