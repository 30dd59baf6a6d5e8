// Package kubetest runs a real etcd and kube-apiserver on loopback. There are
// no controllers and no kubelet, so a test writes any status itself.
package kubetest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"keelson.dev/keelson/host/hosttest/testenv"
)

// Server is a running API.
type Server struct {
	// Kubeconfig is the path of an administrator's kubeconfig.
	Kubeconfig string
	// Unprivileged is the path of a kubeconfig for the user "nobody".
	Unprivileged string

	dir, apiProgram, etcdURL string
	port                     int
	flags                    []string
	etcd, api                *process
}

// Start runs a server, with any further flags, until the test ends. That takes
// seconds: tests that can keep out of each other's way should use [Shared].
func Start(t testing.TB, flags ...string) *Server {
	t.Helper()
	s, err := start(testenv.Program(t, "etcd"), testenv.Program(t, "kube-apiserver"), flags...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.stop)
	return s
}

// Shared is one server for a test binary, started by the first test that asks.
// The zero value is ready. Call Stop at the end of TestMain.
type Shared struct {
	once   sync.Once
	server *Server
	err    error
}

// Server returns the shared server.
func (s *Shared) Server(t testing.TB) *Server {
	t.Helper()
	etcd, api := testenv.Program(t, "etcd"), testenv.Program(t, "kube-apiserver")
	s.once.Do(func() { s.server, s.err = start(etcd, api) })
	if s.err != nil {
		t.Fatal(s.err)
	}
	return s.server
}

// Stop ends the server, if it was started.
func (s *Shared) Stop() {
	if s.server != nil {
		s.server.stop()
	}
}

func start(etcdProgram, apiProgram string, flags ...string) (*Server, error) {
	dir, err := os.MkdirTemp("", "kubetest")
	if err != nil {
		return nil, err
	}
	s := &Server{dir: dir, apiProgram: apiProgram, flags: flags}
	s.Kubeconfig, s.Unprivileged = s.path("admin.conf"), s.path("nobody.conf")
	// Another test binary can take a port between our choosing and binding it.
	for range 3 {
		if err = s.boot(etcdProgram); !errors.Is(err, errExited) {
			break
		}
		s.api.kill()
		s.etcd.kill()
	}
	if err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

func (s *Server) boot(etcdProgram string) (err error) {
	s.port, s.etcdURL = freePort(), loopbackURL("http", freePort())
	if err := s.writeCredentials(); err != nil {
		return err
	}
	peerURL := loopbackURL("http", freePort())
	s.etcd, err = spawn(s.path("etcd.log"), etcdProgram,
		"--data-dir="+s.path("etcd-"+rand.Text()), "--unsafe-no-fsync", "--log-level=warn",
		"--heartbeat-interval=10", "--election-timeout=100",
		"--listen-client-urls="+s.etcdURL, "--advertise-client-urls="+s.etcdURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL)
	if err != nil {
		return err
	}
	if err := s.etcd.await(context.Background(), plainProbe(s.etcdURL+"/health")); err != nil {
		return err
	}
	return s.startAPI()
}

func (s *Server) startAPI() (err error) {
	s.api, err = spawn(s.path("kube-apiserver.log"), s.apiProgram, append([]string{
		"--etcd-servers=" + s.etcdURL, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
		fmt.Sprint("--secure-port=", s.port), "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file=" + s.path(certFile), "--tls-private-key-file=" + s.path(keyFile),
		"--token-auth-file=" + s.path(tokenFile), "--authorization-mode=Node,RBAC",
		"--enable-admission-plugins=NodeRestriction",
		"--service-account-issuer=kubetest", "--service-account-key-file=" + s.path(keyFile),
		"--service-account-signing-key-file=" + s.path(keyFile),
		"--kubelet-preferred-address-types=InternalIP", "--allow-privileged",
		// Without controllers no namespace gets its default account.
		"--disable-admission-plugins=ServiceAccount",
	}, s.flags...)...)
	if err != nil {
		return err
	}
	probe, err := s.probe("/readyz", "/api/v1/namespaces/kube-system", "/api/v1/namespaces/default/services/kubernetes")
	if err != nil {
		return err
	}
	return s.api.await(context.Background(), probe)
}

// KillAPI ends the API server at once, as a crash does. Its data stays.
func (s *Server) KillAPI() { s.api.kill() }

// RestartAPI starts the API server again, and returns when it is ready.
func (s *Server) RestartAPI(t testing.TB) {
	t.Helper()
	s.api.kill()
	if err := s.startAPI(); err != nil {
		t.Fatal(err)
	}
}

func (s *Server) stop() {
	s.api.kill()
	s.etcd.kill()
	_ = os.RemoveAll(s.dir) // it is only a temporary folder
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }
