package bootstrap

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"time"
)

// Trusting returns a TLS config that trusts only the certificates in a PEM text.
func Trusting(ca string) *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM([]byte(ca))
	return config
}

// Administrator signs a certificate with one of the authorities, and returns it and its key as PEM.
// It is valid from as early as the authority, for peers whose clocks are some way off.
func (a Authorities) Administrator(name string, until time.Time) (certificate, key []byte, err error) {
	issuer, err := a.Load(name)
	if err != nil {
		return nil, nil, err
	}
	return Issue(&x509.Certificate{
		Subject:   pkix.Name{CommonName: "keelson", Organization: []string{"system:masters"}},
		NotBefore: issuer.Leaf.NotBefore, NotAfter: until,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, &issuer)
}

// ClientTLS trusts one of the authorities, and shows an administrator's certificate that is kept in memory only.
func (a Authorities) ClientTLS(name string) (*tls.Config, error) {
	certificate, key, err := a.Administrator(name, time.Now().Add(48*time.Hour))
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	config := Trusting(a[name+".crt"])
	config.Certificates = []tls.Certificate{pair}
	return config, err
}
