package kubeadm

import (
	"context"
	"fmt"
	"os"

	"sigs.k8s.io/yaml"

	keelson "keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/liveness"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/fileset"
)

const (
	kubeletService    = "kubelet"
	kubeletConfigFile = "config.yaml"
	kubeletFlagsFile  = "kubeadm-flags.env"
	kubeletKubeconfig = kubernetesDir + "/kubelet.conf"
	controlPlaneRole  = controlplane.RoleLabel
)

func (e *engine) kubeletComponent() sdk.Component {
	monitor := &liveness.Monitor{Service: kubeletService}
	return sdk.Component{
		Name:     "kubelet",
		Provides: []string{sdk.Kubelet},
		Needs:    []string{sdk.Runtime, sdk.EngineFiles, keelson.ResolverName},
		After:    []string{apiPodsName},
		Images:   e.release.imagesOf("pause"),
		Services: []string{kubeletService},
		Requires: e.kubeletRequires(),
		Apply: func(ctx context.Context, host *sdk.Host) error {
			awaitHandover(ctx, host)
			if err := keelson.KeepReserving(ctx, host); err != nil {
				return err
			}
			files, err := e.kubeletFiles(ctx, host)
			if err == nil {
				err = fileset.Write(host, files)
			}
			if err != nil {
				return err
			}
			return monitor.Ensure(ctx, host, sdk.Fingerprint(files[0].Content, files[1].Content))
		},
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			if status, err := keelson.FileSet(e.kubeletFiles).Check(ctx, host); !status.Ready {
				return status, err
			}
			config, _, err := sharedKubeletConfig(ctx, host)
			return monitor.Check(ctx, func(ctx context.Context) sdk.Status { return keelson.KubeletHealth(ctx, config) }), err
		},
	}
}

func (e *engine) roleTaints() []sdk.Taint {
	return keelson.RoleTaints(e.board.Node.Role, e.config.Workloads)
}

// sharedKubeletConfig is the config that holds for every node of the cluster.
func sharedKubeletConfig(ctx context.Context, host *sdk.Host) (config sdk.Object, flags []byte, err error) {
	r, err := readRendered(ctx, host)
	if err != nil {
		return nil, nil, err
	}
	if err := yaml.Unmarshal([]byte(r.Files[kubeletConfigFile]), &config); err != nil || config == nil {
		return nil, nil, fmt.Errorf("%s holds no config for the kubelet: delete the file to have it made again", renderedFile)
	}
	driver, err := host.Facts.Output(ctx, sdk.Runtime, sdk.OutputCgroupDriver)
	config["cgroupDriver"] = driver
	return config, []byte(r.Files[kubeletFlagsFile]), err
}

func (e *engine) kubeletFiles(ctx context.Context, host *sdk.Host) ([]fileset.File, error) {
	config, flags, err := sharedKubeletConfig(ctx, host)
	if err != nil {
		return nil, err
	}
	// A control plane has the CA, so its certificate is renewed offline, even once it has expired.
	config["rotateCertificates"] = e.isWorker()
	config["containerRuntimeEndpoint"] = "unix://" + sdk.RuntimeSocket
	keelson.RegisterWithTaints(config, append(e.roleTaints(), e.board.Node.Taints...))
	if err := keelson.ReserveMemoryIfDue(ctx, host, config, false); err != nil {
		return nil, err
	}
	content, err := manifest.Marshal(config)
	if err != nil {
		return nil, err
	}
	kubeconfig, err := host.ReadFile(ctx, kubeletKubeconfig)
	firstCert, _ := os.ReadFile(host.Path(kubeletFirstCert)) // only a worker has one
	// The kubelet reads its kubeconfig only once, so a new one has to count as a new config.
	content = fmt.Appendf(nil, "# Written by Keelson, for the kubelet.conf with fingerprint %.16s.\n%s", sdk.Fingerprint(append(kubeconfig, firstCert...)), content)
	return []fileset.File{
		{Path: kubeletDir + "/" + kubeletConfigFile, Content: content},
		{Path: kubeletDir + "/" + kubeletFlagsFile, Content: flags},
		// Without it, kubeadm's own commands cannot read the cluster's config.
		{Path: kubeletDir + "/instance-config.yaml", Content: []byte("containerRuntimeEndpoint: unix://" + sdk.RuntimeSocket + "\n")},
	}, err
}
