package assets

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"slices"

	"keelson.dev/keelson/plugins/internal/coreaddons"
	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/memory"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/cni"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/controlplane"
	"keelson.dev/keelson/sdk/private/fileset"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const (
	kubeletService     = "kubelet"
	kubeletConfigFile  = kubeletDir + "/config.yaml"
	kubeletFlagsFile   = kubeletDir + "/kubeadm-flags.env"
	kubeletCertificate = kubeletDir + "/pki/kubelet.crt"
	kubeletKey         = kubeletDir + "/pki/kubelet.key"
)

// kubeletComponent waits for the temporary pods' images, because its retries
// against an absent API server grow further apart from the moment that it starts.
func (n *node) kubeletComponent() sdk.Component {
	writable := []string{kubernetesDir, kubeletDir, cni.Usual().Config, cni.Usual().Bin}
	if dir := n.etcdDir(); dir != "" {
		writable = append(writable, dir)
	}
	return sdk.Component{
		Name:     "kubelet",
		Provides: []string{sdk.Kubelet},
		Needs:    []string{sdk.Runtime, sdk.EngineFiles, coreaddons.ResolverName},
		Images:   append([]string{n.images.Sandbox}, manifest.Images(n.bootstrap)...),
		Services: []string{kubeletService},
		Requires: sdk.Requirements{
			Programs:       []string{"/usr/bin/kubelet", "mount", "umount"},
			KernelOptions:  engine.KubeletKernelOptions(),
			Writable:       writable,
			Disabled:       []string{kubeletService},
			ServiceConfigs: map[string]string{kubeletService: kubeletConfigFile},
		},
		Apply: n.applyKubelet,
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			config, files, err := n.kubeletFiles(ctx, host)
			if err != nil {
				return sdk.Status{}, err
			}
			if status, err := fileset.Check(ctx, host, files); !status.Ready {
				return status, err
			}
			return engine.KubeletHealth(ctx, config), nil
		},
	}
}

func (n *node) applyKubelet(ctx context.Context, host *sdk.Host) error {
	// A power cut leaves the temporary pods behind, but not their secrets.
	if kept, err := store.Exists(host, secretsDir); !kept {
		if err := errors.Join(err, temporary.remove(host, nil)); err != nil {
			return err
		}
	}
	if err := memory.KeepReserving(ctx, host); err != nil {
		return err
	}
	_, files, err := n.kubeletFiles(ctx, host)
	if err == nil {
		err = fileset.Write(host, files)
	}
	if err != nil {
		return err
	}
	return host.Services.Ensure(ctx, kubeletService, sdk.Fingerprint(files[0].Content, files[1].Content))
}

func (n *node) kubeletFiles(ctx context.Context, host *sdk.Host) (sdk.Object, []fileset.File, error) {
	facts, factsErr := host.Facts.Node(ctx)
	contributed, contributedErr := sdk.Contributed[sdk.EngineSettings](ctx, host, sdk.EngineFiles)
	driver, driverErr := host.Facts.Output(ctx, sdk.Runtime, sdk.OutputCgroupDriver)
	kubeconfig, kubeconfigErr := host.ReadFile(ctx, kubeletFile)
	certificate, certificateErr := host.ReadFile(ctx, kubeletCertificate)
	if err := errors.Join(factsErr, contributedErr, driverErr, kubeconfigErr, certificateErr); err != nil {
		return nil, nil, err
	}
	config := sdk.Object{
		"authentication": sdk.Object{
			"anonymous": sdk.Object{"enabled": false},
			"webhook":   sdk.Object{"enabled": true},
			"x509":      sdk.Object{"clientCAFile": caFile},
		},
		"authorization":   sdk.Object{"mode": "Webhook"},
		"clusterDNS":      []string{n.board.Cluster.DNSAddress().String()},
		"healthzPort":     10248,
		"resolvConf":      coreaddons.PodResolvConf,
		"tlsCipherSuites": controlplane.CipherSuites(),
		// It is below the read-only /usr by default.
		"volumePluginDir": kubeletDir + "/volumeplugins",
	}
	config.Merge(contributed.Kubelet)
	config.Merge(n.config.Kubelet)
	config.Merge(sdk.Object{
		"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "staticPodPath": staticPodDir,
		"cgroupDriver": driver, "clusterDomain": n.board.Cluster.Domain,
		"containerRuntimeEndpoint": "unix://" + wellknown.RuntimeSocket,
	})
	engine.CompleteKubeletConfig(config, append(n.roleTaints(), n.board.Node.Taints...))
	if err := memory.ReserveIfDue(ctx, host, config, false); err != nil {
		return nil, nil, err
	}
	addresses, err := host.NodeAddresses(ctx)
	if err != nil {
		return nil, nil, err
	}
	content, err := manifest.Marshal(config)
	// The kubelet reads its credentials only once, so new ones have to count as a new config.
	content = fmt.Appendf(nil, "# Written by Keelson, for the credentials with fingerprint %.16s.\n%s",
		sdk.Fingerprint(kubeconfig, certificate), content)
	flags := fmt.Appendf(nil, "KUBELET_KUBEADM_ARGS=\"--hostname-override=%s --node-ip=%s\"\n", facts.Name, addresses)
	return config, []fileset.File{
		{Path: kubeletConfigFile, Content: content},
		{Path: kubeletFlagsFile, Content: flags},
	}, err
}

// issueKubeletCertificate makes the one that the kubelet serves with. Given the
// CA's key it is also the kubelet's identity, and without it signs itself.
func (n *node) issueKubeletCertificate(host *sdk.Host, facts sdk.NodeFacts) error {
	ca, err := bootstrap.ParseCertificate(string(n.secrets[caCertificate]))
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "system:node:" + facts.Name, Organization: []string{"system:nodes"}},
		DNSNames:    []string{facts.Name},
		IPAddresses: []net.IP{facts.Address.AsSlice()},
		NotBefore:   ca.NotBefore,
		NotAfter:    ca.NotAfter,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	var certificate, key []byte
	if n.secrets[caKey] != nil {
		certificate, key, err = n.authorities().Sign(bootstrap.ClusterCA, template)
	} else {
		certificate, key, err = bootstrap.Issue(template, nil)
	}
	if err != nil {
		return err
	}
	return fileset.Write(host, []fileset.File{
		{Path: kubeletKey, Content: key}, {Path: kubeletCertificate, Content: certificate},
	})
}

func (n *node) kubeletCertificateFits(ctx context.Context, host *sdk.Host, facts sdk.NodeFacts) bool {
	certificate, _ := host.ReadFile(ctx, kubeletCertificate) // what cannot be read is no pair
	key, _ := host.ReadFile(ctx, kubeletKey)
	pair, pairErr := tls.X509KeyPair(certificate, key)
	ca, caErr := bootstrap.ParseCertificate(string(n.secrets[caCertificate]))
	return pairErr == nil && caErr == nil && pair.Leaf.NotAfter.Equal(ca.NotAfter) &&
		slices.Contains(pair.Leaf.DNSNames, facts.Name) && pair.Leaf.VerifyHostname(facts.Address.String()) == nil &&
		(n.secrets[caKey] == nil || pair.Leaf.CheckSignatureFrom(ca) == nil)
}

func (n *node) memoryComponent() sdk.Component {
	kubelet := func(ctx context.Context, host *sdk.Host) (sdk.Object, error) {
		config, _, err := n.kubeletFiles(ctx, host)
		return config, err
	}
	return (&memory.Adopter{Kubelet: kubelet}).Component()
}
