// Package fleettest runs a real Prometheus for tests.
package fleettest

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"keelson.dev/keelson/host/hosttest/testenv"
)

// Program returns the path of "prometheus" or "promtool".
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		testenv.Skip(t, "this test needs %s on the PATH: it is in Debian's package prometheus", name)
	}
	return path
}

// Prometheus starts one on loopback that takes pushes, and returns its URL. It lasts until the test ends.
func Prometheus(t testing.TB, flags ...string) string {
	t.Helper()
	return PrometheusWith(t, "", flags...)
}

// PrometheusWith is [Prometheus] with the content of a config file.
func PrometheusWith(t testing.TB, config string, flags ...string) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	address := FreeAddress(t)
	server := exec.Command(Program(t, "prometheus"), append([]string{
		"--config.file=config.yaml", "--storage.tsdb.path=data", "--web.listen-address=" + address,
		"--web.enable-remote-write-receiver", "--log.level=warn",
	}, flags...)...)
	server.Dir = dir
	Serve(t, server, "http://"+address+"/-/ready")
	return "http://" + address
}

// FreeAddress returns a port on loopback that nothing listens on.
func FreeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	return listener.Addr().String()
}

// Serve runs a server until the test ends. It returns once a URL answers with success.
func Serve(t testing.TB, server *exec.Cmd, ready string) {
	t.Helper()
	server.Stdout, server.Stderr = t.Output(), t.Output()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan struct{})
	go func() {
		_ = server.Wait() // it is killed
		close(ended)
	}()
	t.Cleanup(func() {
		_ = server.Process.Kill()
		<-ended
	})
	for {
		if response, err := http.Get(ready); err == nil {
			if _ = response.Body.Close(); response.StatusCode == http.StatusOK {
				return
			}
		}
		select {
		case <-ended:
			t.Fatalf("%s has ended before it was ready", server.Path)
		case <-time.After(20 * time.Millisecond):
		}
	}
}
