package assets

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/cni"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/fileset"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// Where kubeadm has them, so that the same tools and the same service find them.
const (
	caFile      = kubernetesDir + "/pki/ca.crt"
	adminFile   = kubernetesDir + "/admin.conf"
	hostFile    = kubernetesDir + "/keelson.conf"
	kubeletFile = kubernetesDir + "/kubelet.conf"
)

const expiryNotice = 90 * 24 * time.Hour

func (n *node) filesComponent() sdk.Component {
	return sdk.Component{
		Name:     "assets-files",
		Provides: []string{sdk.EngineFiles},
		Needs:    []string{sdk.Identity, membershipName},
		Contributions: []sdk.Contribution{
			sdk.RuntimeSettings{
				SandboxImage: n.images.Sandbox, CNIConfigDir: cni.Usual().Config, CNIBinDirs: []string{cni.Usual().Bin},
			}.Contribution(),
			sdk.Contribute(sdk.NodeMetadata, sdk.Object{
				"labels": sdk.Object{controlplane.NodeLabel: ""}, "taints": n.roleTaints(),
			}),
		},
		Apply: n.applyFiles,
		Check: n.checkFiles,
	}
}

func (n *node) roleTaints() []sdk.Taint {
	return engine.RoleTaints(sdk.ControlPlane, n.config.Workloads)
}

// localKubeconfig points at this node's own API server, whatever its address.
func (n *node) localKubeconfig(user sdk.Object) ([]byte, error) {
	cluster := bootstrap.Kubeconfig{
		Server: fmt.Sprint("https://127.0.0.1:", n.port), Authority: n.secrets[caCertificate],
	}.Cluster()
	cluster["tls-server-name"] = apiName
	return bootstrap.MarshalKubeconfig(cluster, user)
}

func (n *node) kubeconfigs(context.Context, *sdk.Host) ([]fileset.File, error) {
	own, err := n.localKubeconfig(n.admin.User())
	kubelet, kubeletErr := n.secrets[kubeletKubeconfig], error(nil)
	if n.secrets[caKey] != nil {
		kubelet, kubeletErr = n.localKubeconfig(sdk.Object{
			"client-certificate": kubeletCertificate, "client-key": kubeletKey,
		})
	}
	return []fileset.File{
		{Path: adminFile, Content: n.secrets[adminKubeconfig]}, {Path: caFile, Content: n.secrets[caCertificate]},
		{Path: hostFile, Content: own}, {Path: kubeletFile, Content: kubelet},
	}, errors.Join(err, kubeletErr)
}

func (n *node) applyFiles(ctx context.Context, host *sdk.Host) error {
	if err := n.changer.MarkInUse(ctx, host); err != nil {
		return err
	}
	for _, dir := range []string{staticPodDir, cni.Usual().Config, cni.Usual().Bin} {
		if err := durable.MkdirAll(host.Path(dir), 0o755); err != nil {
			return err
		}
	}
	facts, err := host.Facts.Node(ctx)
	if err != nil {
		return err
	}
	if !n.kubeletCertificateFits(ctx, host, facts) {
		if err := n.issueKubeletCertificate(host, facts); err != nil {
			return err
		}
	}
	return plan.FileSet(n.kubeconfigs).Apply(ctx, host)
}

func (n *node) checkFiles(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	facts, err := host.Facts.Node(ctx)
	if err != nil {
		return sdk.Status{}, err
	}
	if !n.kubeletCertificateFits(ctx, host, facts) {
		return sdk.Drifted("%s is not for this node's name and address", kubeletCertificate), nil
	}
	status, err := plan.FileSet(n.kubeconfigs).Check(ctx, host)
	if !status.Ready {
		return status, err
	}
	contributed, err := sdk.Contributed[sdk.EngineSettings](ctx, host, sdk.EngineFiles)
	status.Warnings = append(n.datesOutOfRange(time.Now()), n.namesNotServed(contributed.SANs)...)
	status.Outputs = map[string]string{
		sdk.OutputKubeconfig: hostFile, wellknown.OutputAdminKubeconfig: adminFile,
		sdk.OutputCNIConfigDir: cni.Usual().Config, sdk.OutputCNIBinDir: cni.Usual().Bin,
		sdk.OutputStaticPodDir: staticPodDir, sdk.OutputKubeletDir: kubeletDir,
	}
	return status, err
}

// datesOutOfRange only warns, since the assets' owner alone knows which certificates matter.
func (f *folder) datesOutOfRange(now time.Time) (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(f.secrets)) {
		text := f.secrets[name]
		if strings.HasPrefix(name, adminKubeconfig) {
			config, _ := bootstrap.ParseKubeconfig(text)
			text = config.Certificate
		}
		switch certificate, err := bootstrap.ParseCertificate(string(text)); {
		case err != nil:
		case now.Before(certificate.NotBefore):
			warnings = append(warnings, fmt.Sprintf("%s in %s is not valid before %s: set the clock",
				name, f.dir, certificate.NotBefore.Format(time.DateOnly)))
		case now.Add(expiryNotice).After(certificate.NotAfter):
			warnings = append(warnings, fmt.Sprintf("%s in %s is valid only until %s: issue it again",
				name, f.dir, certificate.NotAfter.Format(time.DateOnly)))
		}
	}
	return warnings
}

// namesNotServed only warns, since this engine does not issue the API server's certificate.
func (n *node) namesNotServed(wanted []string) (warnings []string) {
	file, _ := n.api.secretAt(n.api.flag("tls-cert-file"))
	certificate, err := bootstrap.ParseCertificate(string(n.secrets[file]))
	if err != nil {
		return nil
	}
	if host, _, err := net.SplitHostPort(n.board.Cluster.Endpoint); err == nil {
		wanted = append(wanted, host)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(append(wanted, apiName)))) {
		if certificate.VerifyHostname(name) != nil {
			warnings = append(warnings, fmt.Sprintf("%s in %s is not valid for %s: issue it again with that name",
				file, n.dir, name))
		}
	}
	return warnings
}
