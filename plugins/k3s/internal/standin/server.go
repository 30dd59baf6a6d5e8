//go:build e2e

package main

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"fmt"
	"log"
	"net"
	"net/netip"
	"slices"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

const (
	tlsDir   = serverDir + "tls/"
	localAPI = "https://127.0.0.1:6443"
)

// issue signs with a custom authority, which the stand-in insists on. It returns a certificate and its key.
func issue(authority, name, group string, sans ...string) (string, string) {
	issuer := must(tls.LoadX509KeyPair(tlsDir+authority+".crt", tlsDir+authority+".key"))
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: name, Organization: []string{group}},
		NotBefore: issuer.Leaf.NotBefore, NotAfter: time.Now().AddDate(1, 0, 0),
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, san := range sans {
		if ip := net.ParseIP(san); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, san)
		}
	}
	certificate, key, err := bootstrap.Issue(template, &issuer)
	check(err)
	return string(certificate), string(key)
}

// pairFile writes a certificate and its key to one file.
func (k *k3s) pairFile(authority, name string) string {
	api := sdk.ClusterConfig{ServiceSubnet: netip.MustParsePrefix(k.flags.one("service-cidr"))}.APIAddress()
	certificate, key := issue(authority, name, "system:masters",
		slices.Concat(k.flags["tls-san"], k.flags["node-ip"], []string{"127.0.0.1", api.String()})...)
	write(tlsDir+name+".pem", certificate+key)
	return tlsDir + name + ".pem"
}

func kubeconfig(server, ca, certificate, key string) string {
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	return string(must(bootstrap.MarshalKubeconfig(
		sdk.Object{"server": server, "certificate-authority-data": encoded(ca)},
		sdk.Object{"client-certificate-data": encoded(certificate), "client-key-data": encoded(key)})))
}

func (k *k3s) server() {
	if k.flags.one("flannel-backend") != "none" ||
		!slices.Contains(k.flags["disable"], "coredns") || !k.flags.on("disable-cloud-controller") {
		log.Fatal("the stand-in has no flannel, CoreDNS or cloud controller: turn them off")
	}
	leaderElect := fmt.Sprint("leader-elect=", k.datastore())
	if k.flags.on("disable-apiserver") {
		k.node(k.flags.one("server"), k.credentials(k.flags.one("node-name"), k.flags.one("node-ip")))
		return
	}
	const admin = "/etc/rancher/k3s/k3s.yaml"
	certificate, key := issue("client-ca", "system:admin", "system:masters")
	write(admin, kubeconfig(localAPI, read(tlsDir+"server-ca.crt"), certificate, key))
	serving, client := k.pairFile("server-ca", "kube-apiserver"), k.pairFile("client-ca", "system:apiserver")
	etcdClient := k.pairFile("etcd/server-ca", "etcd-client")
	signer := tlsDir + "client-ca.key" // k3s makes a key for this, and shares it through the datastore
	k.start("kube-apiserver", "kube-apiserver-arg", "advertise-address="+k.flags.one("node-ip"),
		"allow-privileged", "anonymous-auth=false",
		"authorization-mode=Node,RBAC", "enable-admission-plugins=NodeRestriction",
		"enable-bootstrap-token-auth", "client-ca-file="+tlsDir+"client-ca.crt",
		"etcd-servers=https://127.0.0.1:2379", "etcd-cafile="+tlsDir+"etcd/server-ca.crt",
		"etcd-certfile="+etcdClient, "etcd-keyfile="+etcdClient,
		"kubelet-certificate-authority="+tlsDir+"server-ca.crt",
		"kubelet-client-certificate="+client, "kubelet-client-key="+client,
		"kubelet-preferred-address-types=InternalIP", "requestheader-client-ca-file="+tlsDir+"request-header-ca.crt",
		"service-account-issuer=https://kubernetes.default.svc", "service-account-key-file="+signer,
		"service-account-signing-key-file="+signer,
		"service-cluster-ip-range="+k.flags.one("service-cidr"), "tls-cert-file="+serving, "tls-private-key-file="+serving)
	go k.serveAgents(serving, must(tls.X509KeyPair([]byte(certificate), []byte(key))))
	k.node(localAPI, k.credentials(k.flags.one("node-name"), k.flags.one("node-ip")))
	k.start("kube-controller-manager", "kube-controller-manager-arg", "kubeconfig="+admin,
		"secure-port=0", leaderElect, "controllers=*,tokencleaner",
		"allocate-node-cidrs", "cluster-cidr="+k.flags.one("cluster-cidr"),
		"service-cluster-ip-range="+k.flags.one("service-cidr"),
		"root-ca-file="+tlsDir+"server-ca.crt", "service-account-private-key-file="+signer)
	k.start("kube-scheduler", "", "kubeconfig="+admin, "secure-port=0", leaderElect)
}
