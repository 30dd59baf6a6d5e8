package kubetest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

const certFile, keyFile, tokenFile = "server.crt", "server.key", "tokens.csv"

func (s *Server) writeCredentials() error {
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return err
	}
	admin, nobody := rand.Text(), rand.Text()
	cluster := &clientcmdapi.Cluster{Server: loopbackURL("https", s.port), CertificateAuthorityData: chain}
	kubeconfig := func(path, token string) error {
		return clientcmd.WriteToFile(clientcmdapi.Config{
			Clusters:       map[string]*clientcmdapi.Cluster{"test": cluster},
			AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: token}},
			Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
			CurrentContext: "test",
		}, path)
	}
	return errors.Join(
		os.WriteFile(s.path(certFile), chain, 0o600),
		os.WriteFile(s.path(keyFile), key, 0o600),
		os.WriteFile(s.path(tokenFile), fmt.Appendf(nil, "%s,admin,1,system:masters\n%s,nobody,2\n", admin, nobody), 0o600),
		kubeconfig(s.Kubeconfig, admin),
		kubeconfig(s.Unprivileged, nobody),
	)
}

// Kubelet returns the path of a kubeconfig with the rights of a node's kubelet.
func (s *Server) Kubelet(node string) (string, error) {
	file, err := clientcmd.LoadFromFile(s.Kubeconfig)
	if err != nil {
		return "", err
	}
	user, path := file.AuthInfos["test"], s.path("kubelet-"+node+".conf")
	user.Impersonate, user.ImpersonateGroups = "system:node:"+node, []string{"system:nodes"}
	return path, clientcmd.WriteToFile(*file, path)
}

// Config returns the administrator's client configuration.
func (s *Server) Config() (*rest.Config, error) {
	return clientcmd.BuildConfigFromFlags("", s.Kubeconfig)
}

func (s *Server) probe(paths ...string) (probe, error) {
	config, err := s.Config()
	if err != nil {
		return nil, err
	}
	client, err := rest.HTTPClientFor(config)
	return func(ctx context.Context) bool {
		for _, path := range paths {
			if !answers(ctx, client, config.Host+path) {
				return false
			}
		}
		return true
	}, err
}

func plainProbe(url string) probe {
	return func(ctx context.Context) bool { return answers(ctx, http.DefaultClient, url) }
}

func answers(ctx context.Context, client *http.Client, url string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	response, err := client.Do(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}
