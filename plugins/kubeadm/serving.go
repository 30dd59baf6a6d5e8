package kubeadm

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// kubeletServerCert is where the kubelet looks before it signs one itself. That
// one would cost two RSA keys, be trusted by nobody, never be renewed, and be
// empty after an early power cut, which stops the kubelet for good.
const kubeletServerCert = kubeletDir + "/pki/kubelet.crt"

// issueKubeletServer takes no issuer on a worker, whose certificate signs itself until the cluster has signed one.
func issueKubeletServer(host *sdk.Host, at site, issuer *tls.Certificate) error {
	now, years := time.Now(), 1
	if issuer == nil {
		years = 30
	}
	certificate, key, err := bootstrap.Issue(&x509.Certificate{
		Subject:     nodeSubject(at.name),
		DNSNames:    []string{at.name},
		IPAddresses: []net.IP{at.address.AsSlice()},
		NotBefore:   now.Add(-5 * time.Minute),
		NotAfter:    now.AddDate(years, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, issuer)
	if err != nil {
		return err
	}
	return errors.Join(host.WriteFile(keyOf(kubeletServerCert), key, 0o600), host.WriteFile(kubeletServerCert, certificate, 0o644))
}
