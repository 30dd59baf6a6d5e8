package kubeadm

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// renewBefore is how long a device can be off without a certificate expiring,
// though one that did is renewed at boot just the same.
const renewBefore = 90 * 24 * time.Hour

// credential is a leaf certificate with its key: a pair of files, or a kubeconfig.
type credential struct {
	// file is the device path of the certificate or the kubeconfig.
	file   string
	issuer authority
}

func credentials() []credential {
	return []credential{
		{pkiDir + "/apiserver.crt", clusterCA()},
		{pkiDir + "/apiserver-kubelet-client.crt", clusterCA()},
		{pkiDir + "/apiserver-etcd-client.crt", etcdCA()},
		{pkiDir + "/front-proxy-client.crt", frontProxyCA()},
		{pkiDir + "/etcd/server.crt", etcdCA()},
		{pkiDir + "/etcd/peer.crt", etcdCA()},
		{pkiDir + "/etcd/healthcheck-client.crt", etcdCA()},
		{kubeletServerCert, clusterCA()},
		{kubernetesDir + "/admin.conf", clusterCA()},
		{kubernetesDir + "/super-admin.conf", clusterCA()},
		{kubernetesDir + "/controller-manager.conf", clusterCA()},
		{kubernetesDir + "/scheduler.conf", clusterCA()},
		{kubeletKubeconfig, clusterCA()},
		{hostKubeconfig, clusterCA()},
	}
}

func (c credential) isKubeconfig() bool { return path.Ext(c.file) == ".conf" }

func keyOf(certificate string) string { return strings.TrimSuffix(certificate, ".crt") + ".key" }

func (c credential) files() []string {
	if c.isKubeconfig() {
		return []string{c.file}
	}
	return []string{keyOf(c.file), c.file}
}

// inspect says whom a credential is for, or why it cannot serve much longer.
func (c credential) inspect(host *sdk.Host, now time.Time) (holder string, err error) {
	issuer, err := c.issuer.load(host.Path(pkiDir))
	if err != nil {
		return "", err
	}
	leaf, server, err := c.load(host, issuer.Leaf)
	if err != nil {
		return "", err
	}
	switch {
	case leaf.CheckSignatureFrom(issuer.Leaf) != nil:
		return "", fmt.Errorf("it is not signed by %s", c.issuer.public)
	case now.Before(leaf.NotBefore):
		return "", fmt.Errorf("it is not valid before %s", leaf.NotBefore.Format(time.DateOnly))
	case now.Add(renewBefore).After(leaf.NotAfter):
		return "", fmt.Errorf("its life ends on %s", leaf.NotAfter.Format(time.DateOnly))
	}
	return fmt.Sprint(leaf.Subject, leaf.DNSNames, leaf.IPAddresses, server), nil
}

func (c credential) load(host *sdk.Host, issuer *x509.Certificate) (leaf *x509.Certificate, server string, err error) {
	if !c.isKubeconfig() {
		pair, err := tls.LoadX509KeyPair(host.Path(c.file), host.Path(keyOf(c.file)))
		return pair.Leaf, "", err
	}
	data, err := os.ReadFile(host.Path(c.file))
	if err != nil {
		return nil, "", err
	}
	config, err := bootstrap.ParseKubeconfig(data)
	if err != nil {
		return nil, "", err
	}
	pair, err := tls.X509KeyPair(config.Certificate, config.Key)
	if err == nil && (!trusts(config.Authority, issuer) || trustOf(string(config.Authority)) != trustOf(storedCA(host))) {
		err = errors.New("it trusts other authorities than the node")
	}
	return pair.Leaf, config.Server, err
}

func trusts(bundle []byte, issuer *x509.Certificate) bool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	_, err := issuer.Verify(x509.VerifyOptions{Roots: roots, CurrentTime: issuer.NotBefore})
	return err == nil
}

// needsReplacing returns nil if the credential on disk is good and for this holder.
func (c credential) needsReplacing(host *sdk.Host, holder string, now time.Time) error {
	found, err := c.inspect(host, now)
	if err == nil && found != holder {
		return errors.New("its names or addresses are out of date")
	}
	return err
}
