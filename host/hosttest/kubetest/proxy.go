package kubetest

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Proxy returns the path of a kubeconfig whose requests go to handle, which can
// count them, fail them, or pass them to the API as an administrator's.
func (s *Server) Proxy(t testing.TB, handle func(w http.ResponseWriter, r *http.Request, api http.Handler)) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	config, err := s.Config()
	must(err)
	target, err := url.Parse(config.Host)
	must(err)
	api := httputil.NewSingleHostReverseProxy(target)
	api.ErrorLog = log.New(io.Discard, "", 0)
	api.Transport, err = rest.TransportFor(config)
	must(err)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, api) }))
	t.Cleanup(func() {
		proxy.CloseClientConnections()
		proxy.Close()
	})
	path := filepath.Join(t.TempDir(), "kubeconfig")
	must(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: proxy.URL}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test"}},
		CurrentContext: "test",
	}, path))
	return path
}
