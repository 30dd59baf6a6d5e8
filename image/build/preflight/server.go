package preflight

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/sdk"
)

const (
	etcd      = "etcd"
	apiServer = "kube-apiserver"
	poll      = 50 * time.Millisecond
)

// server is an API server with no controllers, on an etcd that only the sandbox can reach.
type server struct {
	*sandbox
	etcd, api *process
	// own are the flags that lead to the sandbox's files.
	own    []string
	config *rest.Config
}

func startEtcd(ctx context.Context, box *sandbox) (*server, error) {
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return nil, err
	}
	token := rand.Text()
	certFile, certErr := box.write("server.crt", chain)
	keyFile, keyErr := box.write("server.key", key)
	tokenFile, tokenErr := box.write("tokens.csv", []byte(token+",keelson,1,system:masters\n"))
	if err := errors.Join(certErr, keyErr, tokenErr); err != nil {
		return nil, err
	}
	client, peer := "unix://client:0", "unix://peer:0" // files in the sandbox; etcd wants the form HOST:PORT
	s := &server{sandbox: box, config: &rest.Config{BearerToken: token}}
	s.config.CAData = chain
	s.own = []string{
		"--etcd-servers=" + client, "--bind-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--tls-cert-file=" + certFile, "--tls-private-key-file=" + keyFile, "--token-auth-file=" + tokenFile,
		"--service-account-issuer=keelson", "--service-account-key-file=" + keyFile,
		"--service-account-signing-key-file=" + keyFile,
		// Controllers and operators make what these two look for.
		"--disable-admission-plugins=ServiceAccount,RuntimeClass",
	}
	s.etcd, err = box.start(ctx, etcd, "--data-dir="+box.path("etcd.d"), "--unsafe-no-fsync", "--log-level=warn",
		"--heartbeat-interval=10", "--election-timeout=100", "--enable-grpc-gateway=false",
		"--listen-client-urls="+client, "--advertise-client-urls="+client,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	return s, err
}

func (s *server) stop() {
	s.stopAPI()
	s.etcd.stop()
}

func (s *server) stopAPI() {
	if s.api != nil {
		s.api.stop()
	}
}

// startAPI returns once the server is ready, or else what it said as it exited.
func (s *server) startAPI(ctx context.Context, flags []string) (complaint string, err error) {
	// Another process can take the port between our choosing and binding it.
	for range 3 {
		s.stopAPI()
		port, err := freePort(ctx)
		if err != nil {
			return "", err
		}
		s.config.Host = fmt.Sprint("https://127.0.0.1:", port)
		args := slices.Concat([]string{"--allow-privileged", "--anonymous-auth=false"}, flags, s.own)
		if s.api, err = s.start(ctx, apiServer, append(args, fmt.Sprint("--secure-port=", port))...); err != nil {
			return "", err
		}
		if complaint, err = s.await(ctx); !strings.Contains(complaint, "address already in use") {
			return complaint, err
		}
	}
	return "", errors.New("found no free port on 127.0.0.1")
}

func (s *server) await(ctx context.Context) (complaint string, err error) {
	conn, err := api.Connect(s.config)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, programTimeout)
	defer cancel()
	for {
		_, err := conn.Do(ctx, sdk.Request{Path: "/readyz"})
		if err == nil {
			_, err = conn.Do(ctx, sdk.Request{Path: "/api/v1/namespaces/default/services/kubernetes"})
		}
		if err == nil {
			return "", nil
		}
		select {
		case <-s.etcd.ended:
			return "", fmt.Errorf("etcd ended: %w\n%s", s.etcd.err, run.Tail(s.etcd.output.String()))
		case <-s.api.ended:
			if s.api.wasKilled() {
				return "", fmt.Errorf("%s ended: %w", apiServer, s.api.err)
			}
			return exitReason(s.api.output.String()), nil
		case <-ctx.Done():
			return "", fmt.Errorf("gave up waiting for %s to get ready: %w", apiServer, err)
		case <-time.After(poll):
		}
	}
}

func freePort(ctx context.Context) (int, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	address, _ := listener.Addr().(*net.TCPAddr)
	return address.Port, listener.Close()
}
