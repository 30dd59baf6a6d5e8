package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"keelson.dev/keelson/sdk/private/bootstrap"
)

const (
	// fleetPassword is as long as one from `site new`.
	fleetPassword = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	// certificatePadding brings the servers' certificate to 4 kB, which is the size of a public CA's chain.
	certificatePadding = 3600
	prometheusStart    = time.Minute
)

// fleetServers are all on loopback: a real Prometheus behind a proxy with TLS, and a web server with a folder.
type fleetServers struct {
	prometheus, folder string
	proxy, channel     *httptest.Server
	ca                 string
	roots              *x509.CertPool
	stopPrometheus     func()
}

func startFleetServers(ctx context.Context, dir string) (*fleetServers, error) {
	certificate, err := paddedCertificate()
	if err != nil {
		return nil, err
	}
	s := &fleetServers{folder: filepath.Join(dir, "www"), ca: certificate.ca, roots: x509.NewCertPool()}
	s.roots.AppendCertsFromPEM([]byte(s.ca))
	address, err := s.startPrometheus(ctx, dir)
	if err != nil {
		return nil, err
	}
	serve := func(handler http.Handler) *httptest.Server {
		server := httptest.NewUnstartedServer(handler)
		server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate.served}}
		server.StartTLS()
		return server
	}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: simultaneous}
	s.proxy, s.channel = serve(proxy), serve(http.FileServer(http.Dir(s.folder)))
	return s, nil
}

func (s *fleetServers) stop() {
	s.proxy.Close()
	s.channel.Close()
	s.stopPrometheus()
}

type serverCertificate struct {
	served tls.Certificate
	ca     string
}

func paddedCertificate() (serverCertificate, error) {
	expiry := time.Now().Add(24 * time.Hour)
	ca, caKey, err := bootstrap.Issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "fleet"}, IsCA: true, BasicConstraintsValid: true, NotAfter: expiry,
	}, nil)
	issuer, pairErr := tls.X509KeyPair(ca, caKey)
	if err := errors.Join(err, pairErr); err != nil {
		return serverCertificate{}, err
	}
	leaf, key, err := bootstrap.Issue(&x509.Certificate{
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: expiry,
		ExtraExtensions: []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 999}, Value: noise(0, certificatePadding)}},
	}, &issuer)
	served, pairErr := tls.X509KeyPair(leaf, key)
	return serverCertificate{served, string(ca)}, errors.Join(err, pairErr)
}

func (s *fleetServers) startPrometheus(ctx context.Context, dir string) (address string, _ error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	address = listener.Addr().String()
	// As docs/monitoring.md sets it up.
	const config = "storage: {tsdb: {out_of_order_time_window: 3d}}"
	if err := errors.Join(listener.Close(), os.WriteFile(dir+"/prometheus.yaml", []byte(config), 0o644)); err != nil {
		return "", err
	}
	server := exec.CommandContext(ctx, "prometheus", "--config.file=prometheus.yaml", "--storage.tsdb.path=data",
		"--web.listen-address="+address, "--web.enable-remote-write-receiver", "--log.level=error")
	server.Dir, server.Stderr = dir, os.Stderr
	if err := server.Start(); err != nil {
		return "", fmt.Errorf("%w; it is in Debian's package prometheus", err)
	}
	s.prometheus, s.stopPrometheus = "http://"+address, func() { _, _ = server.Process.Kill(), server.Wait() }
	for began := time.Now(); time.Since(began) < prometheusStart && ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		if response, err := http.Get(s.prometheus + "/-/ready"); err == nil {
			if _ = response.Body.Close(); response.StatusCode == http.StatusOK {
				return address, nil
			}
		}
	}
	s.stopPrometheus()
	return "", errors.New("prometheus did not get ready")
}
