package k3s

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"path"
	"time"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/fileset"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const filesName = "k3s-files"

func (d *driver) filesComponent() sdk.Component {
	metadata := sdk.Object{"taints": d.roleTaints()}
	if d.board.Node.Role == sdk.ControlPlane {
		metadata["labels"] = sdk.Object{controlplane.NodeLabel: "true"} // k3s's own value
	}
	p := planWith(d.planFiles)
	return sdk.Component{
		Name:     filesName,
		Provides: []string{sdk.EngineFiles},
		Needs:    []string{sdk.Identity, membershipName},
		Contributions: []sdk.Contribution{
			sdk.RuntimeSettings{
				SandboxImage: d.images.pause(), CNIConfigDir: cniConfigDir, CNIBinDirs: []string{cniBinDir},
			}.Contribution(),
			sdk.Contribute(sdk.NodeMetadata, metadata),
		},
		Apply: func(ctx context.Context, host *sdk.Host) error {
			for _, dir := range []string{staticPodDir, cniConfigDir, cniBinDir, kubeletDir, configDir} {
				if err := durable.MkdirAll(host.Path(dir), 0o755); err != nil {
					return fmt.Errorf("%s must be writable and persistent, so mount storage there: %w", dir, err)
				}
			}
			if err := disk().MarkInUse(ctx, host); err != nil {
				return err
			}
			return p.Apply(ctx, host)
		},
		Check: p.Check,
	}
}

func (d *driver) roleTaints() []sdk.Taint {
	return engine.RoleTaints(d.board.Node.Role, d.config.Workloads)
}

func (d *driver) planFiles(ctx context.Context, host *sdk.Host, r joinState) (plan.Step, error) {
	node, err := host.Facts.Node(ctx)
	if err != nil {
		return plan.Step{}, err
	}
	kubeconfig, err := d.kubeconfig(ctx, host, r)
	if err != nil {
		return plan.Step{}, err
	}
	files := append(authorityFiles(r.Keys), password(ctx, host, r, node.Name),
		fileset.File{Path: hostKubeconfig, Content: kubeconfig})
	if status, err := fileset.Check(ctx, host, files); !status.Ready {
		return plan.Step{Status: status, Do: func() error { return fileset.Write(host, files) }}, err
	}
	status := engine.Folders{
		CNIConfig: cniConfigDir, CNIBin: cniBinDir, StaticPods: staticPodDir, Kubelet: kubeletDir,
	}.Ready(hostKubeconfig)
	if d.board.Node.Role == sdk.ControlPlane {
		status = status.WithOutput(wellknown.OutputAdminKubeconfig, adminKubeconfig)
	}
	return plan.Report(status), nil
}

// authorityFiles are where k3s looks for custom authorities. It makes the
// service accounts' key itself, and keeps that in the datastore.
func authorityFiles(keys bootstrap.Authorities) (files []fileset.File) {
	if len(keys) == 0 {
		return nil
	}
	for _, name := range [][2]string{
		{"server-ca", bootstrap.ClusterCA}, {"client-ca", bootstrap.ClusterCA}, {"request-header-ca", bootstrap.FrontProxyCA},
		{"etcd/server-ca", bootstrap.EtcdCA}, {"etcd/peer-ca", bootstrap.EtcdCA},
	} {
		for _, suffix := range []string{".crt", ".key"} {
			files = append(files, fileset.File{Path: path.Join(tlsDir, name[0]+suffix), Content: []byte(keys[name[1]+suffix])})
		}
	}
	return files
}

// password is written here because k3s would not sync it. A server's is the same after a wiped disk.
func password(ctx context.Context, host *sdk.Host, r joinState, node string) fileset.File {
	if r.isServer() {
		return fileset.File{Path: passwordFile, Content: []byte(r.derive("node password of "+node) + "\n")}
	}
	stored, _ := host.ReadFile(ctx, passwordFile) // if it is lost, the cluster forgets the old one
	return fileset.File{Path: passwordFile, Content: []byte(cmp.Or(string(stored), rand.Text()+"\n"))}
}

// kubeconfig is the host's: an administrator's on a server, and the kubelet's on an agent.
func (d *driver) kubeconfig(ctx context.Context, host *sdk.Host, r joinState) (_ []byte, err error) {
	config := bootstrap.Kubeconfig{Server: fmt.Sprint("https://127.0.0.1:", controlplane.APIPort), Authority: []byte(r.CA)}
	if d.board.Node.Role != sdk.ControlPlane {
		config.Server = "https://" + d.board.Cluster.Endpoint
	}
	user := sdk.Object{"client-certificate": kubeletCert, "client-key": kubeletKey}
	if r.isServer() {
		if config.Certificate, config.Key, err = administrator(ctx, host, r); err != nil {
			return nil, err
		}
		user = config.User()
	}
	return bootstrap.MarshalKubeconfig(config.Cluster(), user)
}

// administrator keeps the certificate that the host has while it is good.
func administrator(ctx context.Context, host *sdk.Host, r joinState) (certificate, key []byte, err error) {
	issuer, err := bootstrap.ParseCertificate(r.CA)
	if err != nil {
		return nil, nil, err
	}
	content, _ := host.ReadFile(ctx, hostKubeconfig) // whatever is wrong with it, it is replaced
	stored, _ := bootstrap.ParseKubeconfig(content)
	if pair, err := tls.X509KeyPair(stored.Certificate, stored.Key); err == nil &&
		pair.Leaf.CheckSignatureFrom(issuer) == nil && time.Until(pair.Leaf.NotAfter) > renewWithin {
		return stored.Certificate, stored.Key, nil
	}
	return r.Keys.Administrator(bootstrap.ClusterCA, time.Now().AddDate(1, 0, 0))
}
