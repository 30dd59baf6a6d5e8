package sitefiles

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
)

// newIdentity returns a new key. Its certificate only carries it: nothing else there is read.
func newIdentity() (tls.Certificate, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(signed)
	return tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: private, Leaf: leaf}, err
}

func keyOf(certificate *x509.Certificate) string {
	return fmt.Sprintf("%x", sha256.Sum256(certificate.RawSubjectPublicKeyInfo))
}

// tlsConfig is for either end. It accepts the other by its key alone.
func (e *Exchange) tlsConfig(trusts func(key string) bool) (*tls.Config, error) {
	identity, err := e.identity()
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{identity},
		ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !trusts(keyOf(state.PeerCertificates[0])) {
				return errors.New("its key is not the one that its Node publishes")
			}
			return nil
		},
	}, err
}
