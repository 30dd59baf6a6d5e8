//go:build e2e

package main

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// agentsPort is the stand-in's own. k3s serves its agents on the API's port.
const agentsPort = ":6445"

// credentials is what a server gives an agent.
type credentials struct {
	CA, PodSubnet, DNS, Domain                  string
	Client, ClientKey, Serving, Proxy, ProxyKey string
}

func (k *k3s) credentials(name, address string) credentials {
	c := credentials{
		CA: read(tlsDir + "server-ca.crt"), PodSubnet: k.flags.one("cluster-cidr"),
		DNS: k.flags.one("cluster-dns"), Domain: k.flags.one("cluster-domain"),
	}
	certificate, key := issue("server-ca", name, "kubelets", address)
	c.Serving = certificate + key
	c.Client, c.ClientKey = issue("client-ca", "system:node:"+name, "system:nodes")
	c.Proxy, c.ProxyKey = issue("client-ca", "system:kube-proxy", "proxies")
	return c
}

func (k *k3s) get(url, ca string, header http.Header, pairs ...tls.Certificate) ([]byte, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: x509.NewCertPool(), Certificates: pairs}
	config.RootCAs.AppendCertsFromPEM([]byte(ca))
	config.InsecureSkipVerify = ca == "" //nolint:gosec // only to fetch the CA, which the token pins
	return engine.Exchange(k.ctx, &http.Transport{TLSClientConfig: config}, http.MethodGet, url, header, nil)
}

// admits takes a kubelet's certificate while its Node exists, and else any bootstrap token that the API server does.
func (k *k3s) admits(r *http.Request, admin tls.Certificate) bool {
	ca := read(tlsDir + "server-ca.crt")
	if shown := r.TLS.PeerCertificates; len(shown) > 0 && time.Now().Before(shown[0].NotAfter) {
		name, isNode := strings.CutPrefix(shown[0].Subject.CommonName, "system:node:")
		signed := shown[0].CheckSignatureFrom(must(bootstrap.ParseCertificate(read(tlsDir+"client-ca.crt")))) == nil
		if _, err := k.get(localAPI+"/api/v1/nodes/"+name, ca, nil, admin); isNode && signed && err == nil {
			return true
		}
	}
	_, err := k.get(localAPI+"/readyz", ca, http.Header{"Authorization": r.Header["Authorization"]})
	return err == nil
}

func (k *k3s) serveAgents(servingPair string, admin tls.Certificate) {
	mux := http.NewServeMux()
	mux.HandleFunc("/cacerts", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFile(w, r, tlsDir+"server-ca.crt")
	})
	mux.HandleFunc("/credentials", func(w http.ResponseWriter, r *http.Request) {
		if !k.admits(r, admin) {
			http.Error(w, "the token is refused", http.StatusUnauthorized)
			return
		}
		_ = json.NewEncoder(w).Encode(k.credentials(r.FormValue("name"), r.FormValue("address"))) // the agent asks again
	})
	config := &tls.Config{MinVersion: tls.VersionTLS12, ClientAuth: tls.RequestClientCert}
	server := http.Server{Addr: agentsPort, ReadHeaderTimeout: time.Minute, Handler: mux, TLSConfig: config}
	check(server.ListenAndServeTLS(servingPair, servingPair))
}

func (k *k3s) serverHost() string { return must(url.Parse(k.flags.one("server"))).Hostname() }

// pinnedTo returns the rest of a full token that is for this CA.
func (k *k3s) pinnedTo(ca string) string {
	rest, pinned := strings.CutPrefix(k.flags.one("token"), fmt.Sprintf("K10%x::", sha256.Sum256([]byte(ca))))
	if !pinned {
		log.Fatal("the token's CA hash does not match the cluster's CA")
	}
	return rest
}

// agent asks a server for its credentials at each start, as k3s does.
func (k *k3s) agent() {
	server := "https://" + k.serverHost() + agentsPort
	var pairs []tls.Certificate
	if pair, err := tls.LoadX509KeyPair(agentDir+"client-kubelet.crt", agentDir+"client-kubelet.key"); err == nil {
		pairs = append(pairs, pair)
	}
	var c credentials
	k.until("a server", func() error {
		ca, err := k.get(server+"/cacerts", "", nil)
		if err != nil {
			return err
		}
		header := http.Header{"Authorization": {"Bearer " + k.pinnedTo(string(ca))}}
		query := url.Values{"name": k.flags["node-name"], "address": k.flags["node-ip"]}.Encode()
		answer, err := k.get(server+"/credentials?"+query, string(ca), header, pairs...)
		if err != nil {
			return err
		}
		return json.Unmarshal(answer, &c)
	})
	k.node(k.flags.one("server"), c)
}

// node starts the kubelet and kube-proxy once the API is ready, as k3s does.
func (k *k3s) node(server string, c credentials) {
	const configDir = agentDir + "etc/kubelet.conf.d/"
	for name, content := range map[string]string{
		"client-kubelet.crt": c.Client, "client-kubelet.key": c.ClientKey,
		"client-ca.crt": c.CA, "serving-kubelet.pem": c.Serving,
		"kubelet.kubeconfig":   kubeconfig(server, c.CA, c.Client, c.ClientKey),
		"kubeproxy.kubeconfig": kubeconfig(server, c.CA, c.Proxy, c.ProxyKey),
	} {
		write(agentDir+name, content)
	}
	write(configDir+"00-k3s-defaults.conf", fmt.Sprintf(`
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
failSwapOn: false
readOnlyPort: 0
clusterDNS: [%q]
clusterDomain: %q
containerRuntimeEndpoint: %q
staticPodPath: %[4]spod-manifests
tlsCertFile: %[4]sserving-kubelet.pem
tlsPrivateKeyFile: %[4]sserving-kubelet.pem
authorization: {mode: Webhook}
authentication: {anonymous: {enabled: false}, webhook: {enabled: true}, x509: {clientCAFile: %[4]sclient-ca.crt}}
`,
		c.DNS, c.Domain, k.flags.one("container-runtime-endpoint"), agentDir))
	args := []string{"config-dir=" + configDir, "kubeconfig=" + agentDir +
		"kubelet.kubeconfig", "hostname-override=" + k.flags.one("node-name"),
		"node-ip=" + k.flags.one("node-ip"), "node-labels=" + strings.Join(k.flags["node-label"], ",")}
	for _, arg := range k.flags["kubelet-arg"] {
		if file, isConfig := strings.CutPrefix(arg, "config="); isConfig {
			write(configDir+"10-cli-config.conf", read(file))
		} else {
			args = append(args, arg)
		}
	}
	pair := must(tls.X509KeyPair([]byte(c.Client), []byte(c.ClientKey)))
	k.until("the API server", func() error {
		_, err := k.get(server+"/readyz", c.CA, nil, pair)
		return err
	})
	k.start("kubelet", "", args...)
	k.start("kube-proxy", "kube-proxy-arg", "kubeconfig="+agentDir+"kubeproxy.kubeconfig",
		"cluster-cidr="+c.PodSubnet, "hostname-override="+k.flags.one("node-name"),
		"proxy-mode=iptables", "conntrack-max-per-core=0",
		"conntrack-tcp-timeout-established=0s", "conntrack-tcp-timeout-close-wait=0s")
}
