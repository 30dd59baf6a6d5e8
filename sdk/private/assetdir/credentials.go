package assetdir

import (
	"cmp"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"slices"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/controlplane"
)

const masters = "system:masters"

// signer issues certificates that last as long as their authority, since no device renews them.
type signer struct {
	authorities bootstrap.Authorities
	files       Files
	err         error
}

func (o Options) credentials() (Files, error) {
	// A device with no clock of its own may be years behind this machine.
	notBefore := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	authorities, err := bootstrap.NewAuthoritiesValid(notBefore, time.Now().AddDate(10, 0, 0))
	if err != nil {
		return nil, err
	}
	s := signer{authorities: authorities, files: Files{}}
	for _, name := range []string{"ca.crt", "ca.key", "front-proxy-ca.crt", "sa.key", "sa.pub"} {
		s.files[TLS+"/"+name] = []byte(authorities[name])
	}
	names := slices.Concat([]string{
		"localhost", "127.0.0.1", o.Cluster.APIAddress().String(),
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + o.Cluster.Domain,
	}, o.SANs)
	local := fmt.Sprint("127.0.0.1:", controlplane.APIPort)
	server := local
	if host, _, err := net.SplitHostPort(o.Cluster.Endpoint); err == nil {
		names, server = append(names, host), o.Cluster.Endpoint
	}
	s.pair("apiserver", bootstrap.ClusterCA, pkix.Name{CommonName: APIServer}, names...)
	s.pair("apiserver-kubelet-client", bootstrap.ClusterCA, pkix.Name{
		CommonName: "kube-apiserver-kubelet-client", Organization: []string{masters},
	})
	s.pair("front-proxy-client", bootstrap.FrontProxyCA, pkix.Name{CommonName: "front-proxy-client"})
	s.kubeconfig("kubeconfig", server, pkix.Name{CommonName: "admin", Organization: []string{masters}})
	for _, name := range []string{ControllerManager, Scheduler} {
		s.kubeconfig("kubeconfig-"+name, local, pkix.Name{CommonName: "system:" + name})
	}
	switch {
	case len(o.Etcd.Servers) == 0:
		s.files[TLS+"/etcd-ca.crt"] = []byte(authorities[bootstrap.EtcdCA+".crt"])
		s.pair("etcd", bootstrap.EtcdCA, pkix.Name{CommonName: Etcd}, "localhost", "127.0.0.1")
		s.pair("etcd-client", bootstrap.EtcdCA, pkix.Name{CommonName: APIServer})
	case len(o.Etcd.CA) > 0:
		s.files[TLS+"/etcd-ca.crt"] = o.Etcd.CA
		s.files[TLS+"/etcd-client.crt"], s.files[TLS+"/etcd-client.key"] = o.Etcd.Certificate, o.Etcd.Key
	}
	return s.files, s.err
}

// issue makes a client's certificate or, given names, one for a server too.
func (s *signer) issue(authority string, subject pkix.Name, names ...string) (certificate, key []byte) {
	for _, name := range names {
		s.err = cmp.Or(s.err, bootstrap.CheckSAN(name))
	}
	if s.err == nil {
		certificate, key, s.err = s.authorities.Sign(authority, template(subject, names))
	}
	return certificate, key
}

func template(subject pkix.Name, names []string) *x509.Certificate {
	t := &x509.Certificate{
		Subject: subject, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if len(names) > 0 {
		t.ExtKeyUsage = append(t.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	for _, name := range names {
		if address := net.ParseIP(name); address != nil {
			t.IPAddresses = append(t.IPAddresses, address)
		} else {
			t.DNSNames = append(t.DNSNames, name)
		}
	}
	return t
}

func (s *signer) pair(name, authority string, subject pkix.Name, names ...string) {
	s.files[TLS+"/"+name+".crt"], s.files[TLS+"/"+name+".key"] = s.issue(authority, subject, names...)
}

func (s *signer) kubeconfig(name, server string, subject pkix.Name) {
	config := bootstrap.Kubeconfig{Server: "https://" + server, Authority: s.files[TLS+"/ca.crt"]}
	if config.Certificate, config.Key = s.issue(bootstrap.ClusterCA, subject); s.err == nil {
		s.files[Auth+"/"+name], s.err = bootstrap.MarshalKubeconfig(config.Cluster(), config.User())
	}
}

// encryptionFile is not named like the policy's files, which may be replaced by those of another render.
const encryptionFile = "encryption.yaml"

// newEncryptionConfig has a new key. It also reads Secrets in the clear, which an external etcd may contain.
func newEncryptionConfig() ([]byte, error) {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // it never fails
	box := sdk.Object{"keys": []sdk.Object{{"name": "keelson", "secret": key}}}
	providers := []sdk.Object{{"secretbox": box}, {"identity": sdk.Object{}}}
	return manifest.Marshal(sdk.Object{
		"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration",
		"resources": []sdk.Object{{"resources": []string{"secrets"}, "providers": providers}},
	})
}
