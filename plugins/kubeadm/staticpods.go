package kubeadm

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/memory"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/fileset"
	"keelson.dev/keelson/sdk/private/kubeobject"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const apiPodsName = "api-pods"

// apiPodsComponent comes before the kubelet, whose retries against an absent
// API server grow further apart from the moment that it starts.
func (d *driver) apiPodsComponent() sdk.Component {
	exposure := plan.Planner(d.planExposure)
	pods := plan.FileSet(func(ctx context.Context, host *sdk.Host) ([]fileset.File, error) {
		files, err := staticPods("etcd", "kube-apiserver")(ctx, host)
		return append(d.policy().Files(), files...), err
	})
	return sdk.Component{
		Name:   apiPodsName,
		Needs:  []string{sdk.EngineFiles},
		After:  []string{learnerName},
		Images: d.release.imagesOf("pause", "etcd", "kube-apiserver"),
		Apply: func(ctx context.Context, host *sdk.Host) error {
			if err := exposure.Apply(ctx, host); err != nil {
				return err
			}
			return pods.Apply(ctx, host)
		},
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			status, err := exposure.Check(ctx, host)
			if status.Ready && err == nil {
				status, err = pods.Check(ctx, host)
			}
			if !status.Ready || err != nil {
				return status, err
			}
			r, err := readPodState(ctx, host)
			return status.WithOutput(sdk.OutputSpareImages, r.imagesToKeep()), err
		},
	}
}

func staticPods(names ...string) plan.FileSet {
	return func(ctx context.Context, host *sdk.Host) ([]fileset.File, error) {
		r, err := readRendered(ctx, host)
		if err != nil {
			return nil, err
		}
		stored, err := readPodState(ctx, host)
		if err != nil {
			return nil, err
		}
		running := stored.following(r.pods()).running()
		var files []fileset.File
		for _, name := range names {
			content, err := staticPod(ctx, host, name, running[name].textAt(r.Address))
			if err != nil {
				return nil, err
			}
			files = append(files, fileset.File{Path: staticPodDir + "/" + name + ".yaml", Content: content})
		}
		return files, nil
	}
}

func staticPod(ctx context.Context, host *sdk.Host, name, text string) ([]byte, error) {
	objects, err := manifest.Parse(name, []byte(text))
	if err != nil {
		return nil, err
	} else if len(objects) != 1 {
		return nil, fmt.Errorf("%s contains no pod for %s: delete the file to have it made again", renderedFile, name)
	}
	pod := objects[0]
	dropAbsentTrustStores(host, pod)
	reserves, err := memory.IsReserved(ctx, host)
	if err != nil {
		return nil, err
	}
	for _, container := range manifest.Containers(pod) {
		if reserves {
			requestMemory(container)
		}
		if err := limitExposure(ctx, host, container); err != nil {
			return nil, err
		}
	}
	if name == "etcd" {
		r, err := readJoinState(ctx, host)
		if err != nil {
			return nil, err
		}
		setFlags(manifest.Containers(pod)[0], r.etcdFlags())
		pod.Set("true", "metadata", "annotations", wellknown.StopLast)
	}
	if err := giveKeys(ctx, host, name, pod); err != nil {
		return nil, err
	}
	if file := revisionFile(name); file != "" {
		credential, err := host.ReadFile(ctx, file)
		if err != nil {
			return nil, err
		}
		pod.Set(sdk.Fingerprint(credential)[:16], "metadata", "annotations", kubeobject.RevisionAnnotation)
	}
	return manifest.Marshal(pod)
}

// revisionFile is the credential whose renewal restarts a pod. etcd and the API
// server load theirs by themselves, but the API server also signs one in memory
// as it starts, so it follows a certificate that changes only with age.
func revisionFile(pod string) string {
	switch pod {
	case etcdPod:
		return ""
	case apiServer:
		return pkiDir + "/front-proxy-client.crt"
	}
	return kubernetesDir + "/" + strings.TrimPrefix(pod, "kube-") + ".conf"
}

// requestMemory leaves a container alone that a patch has given a request or a limit.
func requestMemory(container sdk.Object) {
	size, resources := controlplane.MemoryRequests()[container.String("name")], container.Object("resources")
	if size != "" && resources.Get("requests", "memory") == nil && resources.Get("limits", "memory") == nil {
		container.Set(size, "resources", "requests", "memory")
	}
}

func setFlags(container sdk.Object, flags map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(flags)) {
		others := slices.DeleteFunc(container.Strings("command"), func(arg string) bool {
			return strings.HasPrefix(arg, "--"+name+"=")
		})
		container["command"] = append(others, "--"+name+"="+flags[name])
	}
}

// dropAbsentTrustStores saves the kubelet making a folder on a read-only root.
func dropAbsentTrustStores(host *sdk.Host, pod sdk.Object) {
	for _, volume := range slices.Clone(pod.Objects("spec", "volumes")) {
		if name := volume.String("name"); name == "ca-certs" {
			if _, err := os.Stat(host.Path(volume.String("hostPath", "path"))); err != nil {
				kubeobject.DropVolume(pod.Object("spec"), name)
			}
		}
	}
}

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
		setFlags(container,
			map[string]string{"cluster-signing-cert-file": signerCert, "cluster-signing-key-file": keyOf(signerCert)})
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
