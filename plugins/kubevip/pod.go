package kubevip

import (
	"cmp"
	"context"
	"os"
	"path"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/manifest"
)

// staticPod is kube-vip on this node.
type staticPod struct {
	config config
	board  sdk.Board
	net    network
	// began is when the engine's files were first there. Only the pod's own component uses it.
	began time.Time
	// template is nil if there is nothing to announce.
	template sdk.Object
}

// wanted is false on a witness or a worker, which may have been a control plane once.
func (p *staticPod) wanted() bool { return p.template != nil && p.board.Node.Role == sdk.ControlPlane }

func (p *staticPod) component() sdk.Component {
	c := sdk.Component{Name: podName, Apply: p.withdraw, Check: checkWithdrawn, Remove: p.remove}
	if p.template != nil && p.config.Address.IsValid() {
		c.Contributions = []sdk.Contribution{sdk.EngineSettings{SANs: []string{p.config.Address.String()}}.Contribution()}
	}
	if p.wanted() {
		c.Needs, c.Before = []string{sdk.Identity, sdk.EngineFiles}, []string{sdk.Kubelet}
		c.Images, c.Apply, c.Check = addon.Images([]sdk.Object{p.template}), p.apply, p.check
	}
	return c
}

// files is what the kubelet is to find.
type files struct {
	placed
	manifest, kubeconfig []byte
	revision             string
	// hasToken says that the kubeconfig is not the engine's.
	hasToken bool
}

func (p *staticPod) files(ctx context.Context, host *sdk.Host) (f files, err error) {
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return f, err
	}
	dir, err := host.Facts.Output(ctx, sdk.EngineFiles, sdk.OutputStaticPodDir)
	if err != nil {
		return f, err
	}
	if f.kubeconfig, f.hasToken, err = kubeconfig(ctx, host); err != nil {
		return f, err
	}
	f.placed = placed{Manifest: path.Join(dir, name+".yaml"), Address: p.config.Address}
	pod := p.template.Clone()
	container := manifest.Containers(pod)[0]
	own := variables("vip_nodename", node.Name, "vip_interface", cmp.Or(p.config.Interface, node.Interface))
	container["env"] = append(container.Objects("env"), own...)
	if f.manifest, err = manifest.Marshal(pod); err != nil {
		return f, err
	}
	// kube-vip reads its credential only as it starts.
	f.revision = sdk.Fingerprint(f.manifest, f.kubeconfig)[:16]
	pod.Set(f.revision, "metadata", "annotations", addon.ConfigAnnotation)
	f.manifest, err = manifest.Marshal(pod)
	return f, err
}

// tokenWaitLeft is how long the first start still waits for the token. Starting
// without it means a restart, and the kubelet takes over 10 s to replace a static pod.
func (p *staticPod) tokenWaitLeft(host *sdk.Host, f files) time.Duration {
	if _, err := os.Stat(host.Path(f.Manifest)); err == nil || f.hasToken {
		return 0
	}
	if p.began.IsZero() {
		p.began = time.Now()
	}
	return p.config.TokenWait - time.Since(p.began)
}

func (p *staticPod) apply(ctx context.Context, host *sdk.Host) error {
	f, err := p.files(ctx, host)
	if err != nil {
		return err
	}
	if err := p.replace(ctx, host, f.placed); err != nil || p.tokenWaitLeft(host, f) > 0 {
		return err
	}
	if err := host.WriteFile(kubeconfigFile, f.kubeconfig, 0o600); err != nil {
		return err
	}
	return host.WriteFile(f.Manifest, f.manifest, 0o600)
}

func (p *staticPod) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	f, err := p.files(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	if left := p.tokenWaitLeft(host, f); left > 0 {
		return sdk.Ready().WithRecheck(min(left, time.Minute)), nil // which keeps this process, and so p.began
	}
	credential, credentialErr := host.CheckFile(ctx, kubeconfigFile, f.kubeconfig)
	pod, podErr := host.CheckFile(ctx, f.Manifest, f.manifest)
	return sdk.All(credential, pod), cmp.Or(credentialErr, podErr)
}
