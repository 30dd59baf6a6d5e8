package kubeadm

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/plugins/internal/coreaddons"
	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/memory"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/liveness"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/fileset"
	"keelson.dev/keelson/sdk/private/retry"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const (
	kubeletService    = "kubelet"
	kubeletConfigFile = "config.yaml"
	kubeletFlagsFile  = "kubeadm-flags.env"
	kubeletKubeconfig = kubernetesDir + "/kubelet.conf"
	controlPlaneRole  = controlplane.NodeLabel
)

func (d *driver) kubeletComponent() sdk.Component {
	monitor := &liveness.Monitor{Service: kubeletService}
	return sdk.Component{
		Name:     "kubelet",
		Provides: []string{sdk.Kubelet},
		Needs:    []string{sdk.Runtime, sdk.EngineFiles, coreaddons.ResolverName},
		After:    []string{apiPodsName},
		Images:   d.release.imagesOf("pause"),
		Services: []string{kubeletService},
		Requires: d.kubeletRequires(),
		Apply: func(ctx context.Context, host *sdk.Host) error {
			awaitHandover(ctx, host)
			if err := memory.KeepReserving(ctx, host); err != nil {
				return err
			}
			files, err := d.kubeletFiles(ctx, host)
			if err == nil {
				err = fileset.Write(host, files)
			}
			if err != nil {
				return err
			}
			return monitor.Ensure(ctx, host, sdk.Fingerprint(files[0].Content, files[1].Content))
		},
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			if status, err := plan.FileSet(d.kubeletFiles).Check(ctx, host); !status.Ready {
				return status, err
			}
			config, _, err := sharedKubeletConfig(ctx, host)
			return monitor.Check(ctx, func(ctx context.Context) sdk.Status { return engine.KubeletHealth(ctx, config) }), err
		},
	}
}

func (d *driver) roleTaints() []sdk.Taint {
	return engine.RoleTaints(d.board.Node.Role, d.config.Workloads)
}

// sharedKubeletConfig is the config that applies to every node of the cluster.
func sharedKubeletConfig(ctx context.Context, host *sdk.Host) (config sdk.Object, flags []byte, err error) {
	r, err := readRendered(ctx, host)
	if err != nil {
		return nil, nil, err
	}
	if err := yaml.Unmarshal([]byte(r.Files[kubeletConfigFile]), &config); err != nil || config == nil {
		return nil, nil, fmt.Errorf("%s contains no config for the kubelet: delete the file to have it made again",
			renderedFile)
	}
	driver, err := host.Facts.Output(ctx, sdk.Runtime, sdk.OutputCgroupDriver)
	config["cgroupDriver"] = driver
	return config, []byte(r.Files[kubeletFlagsFile]), err
}

func (d *driver) kubeletFiles(ctx context.Context, host *sdk.Host) ([]fileset.File, error) {
	config, flags, err := sharedKubeletConfig(ctx, host)
	if err != nil {
		return nil, err
	}
	// A control plane has the CA, so its certificate is renewed offline, even once it has expired.
	config["rotateCertificates"] = d.isWorker()
	config["containerRuntimeEndpoint"] = "unix://" + wellknown.RuntimeSocket
	engine.CompleteKubeletConfig(config, append(d.roleTaints(), d.board.Node.Taints...))
	if err := memory.ReserveIfDue(ctx, host, config, false); err != nil {
		return nil, err
	}
	content, err := manifest.Marshal(config)
	if err != nil {
		return nil, err
	}
	kubeconfig, err := host.ReadFile(ctx, kubeletKubeconfig)
	firstCert, _ := os.ReadFile(host.Path(kubeletFirstCert)) // only a worker has one
	// The kubelet reads its kubeconfig only once, so a new one has to count as a new config.
	content = fmt.Appendf(nil, "# Written by Keelson, for the kubelet.conf with fingerprint %.16s.\n%s",
		sdk.Fingerprint(append(kubeconfig, firstCert...)), content)
	return []fileset.File{
		{Path: kubeletDir + "/" + kubeletConfigFile, Content: content},
		{Path: kubeletDir + "/" + kubeletFlagsFile, Content: flags},
		// Without it, kubeadm's own commands cannot read the cluster's config.
		{
			Path:    kubeletDir + "/instance-config.yaml",
			Content: []byte("containerRuntimeEndpoint: unix://" + wellknown.RuntimeSocket + "\n"),
		},
	}, err
}

func (d *driver) kubeletRequires() sdk.Requirements {
	writable := []string{kubernetesDir, kubeletDir, cniConfigDir, cniBinDir}
	if d.board.Node.Role != sdk.Worker {
		writable = append(writable, etcdDir)
	}
	return sdk.Requirements{
		Programs:       []string{"kubeadm|/opt/bin/kubeadm", "/usr/bin/kubelet", "mount", "umount"},
		KernelOptions:  engine.KubeletKernelOptions(),
		Writable:       writable,
		Disabled:       []string{kubeletService},
		ServiceConfigs: map[string]string{kubeletService: kubeletDir + "/" + kubeletConfigFile},
	}
}

func (d *driver) memoryComponent() sdk.Component {
	reserve := &memory.Adopter{Kubelet: func(ctx context.Context, host *sdk.Host) (sdk.Object, error) {
		config, _, err := sharedKubeletConfig(ctx, host)
		return config, err
	}}
	if !d.isWorker() {
		reserve.StaticPods, reserve.Busy = true, upgradeUnderWay
	}
	return reserve.Component()
}

// A kubelet that starts ends no earlier static pod until it has heard from the API, and an API server
// that has lost its etcd keeps it waiting for minutes.
// So when new authorities restart all three, the kubelet comes last.
const (
	// outdatedFile lists the containers that are to be replaced. A reboot ends them, and takes it away.
	outdatedFile = sdk.RunDir + "/kubeadm/outdated-containers.json"
	// handoverWithin is twice the API server's grace period.
	handoverWithin = time.Minute
)

// noteOutdated must come before the authorities are installed.
func noteOutdated(ctx context.Context, host *sdk.Host, next bootstrap.Authorities) error {
	stored, _ := readAuthorityFiles(host)                    // then all are outdated
	running, _ := host.Runtime.Running(ctx, systemNamespace) // early in a boot there is no runtime, and no container
	names := []string{apiServer}
	if file := etcdCA().public; trustOf(stored[file]) != trustOf(next[file]) {
		names = append(names, etcdPod)
	}
	return store.WriteJSON(host, outdatedFile, containerIDs(running, names...))
}

// awaitHandover returns once the kubelet may be restarted.
func awaitHandover(ctx context.Context, host *sdk.Host) {
	outdated, _ := store.ReadJSON[[]string](ctx, host, outdatedFile) // the wait only saves time
	if len(outdated) == 0 {
		return
	}
	_ = host.Progress.Report(ctx, "the control plane's earlier pods to end", "") // the wait matters more
	for began := time.Now(); time.Since(began) < handoverWithin; {
		running, _ := host.Runtime.Running(ctx, systemNamespace)
		if !slices.ContainsFunc(running, func(c sdk.Container) bool { return slices.Contains(outdated, c.ID) }) ||
			retry.Sleep(ctx, time.Second) != nil {
			return
		}
	}
}
