package bootstrap

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"time"
)

// Authorities contains a cluster's signing keys and their public halves as PEM,
// by their names in a Kubernetes pki folder.
type Authorities map[string]string

// The certificate authorities. Each has a ".crt" and a ".key".
const (
	ClusterCA    = "ca"
	FrontProxyCA = "front-proxy-ca"
	EtcdCA       = "etcd/ca"
)

// NewAuthorities makes those of a new cluster, valid for ten years.
func NewAuthorities(now time.Time) (Authorities, error) {
	// A device's clock may be set to local time.
	return NewAuthoritiesValid(now.Add(-24*time.Hour), now.AddDate(10, 0, 0))
}

// NewAuthoritiesValid makes those of a new cluster.
func NewAuthoritiesValid(from, until time.Time) (Authorities, error) {
	all := Authorities{}
	for name, subject := range map[string]string{
		ClusterCA: "kubernetes", FrontProxyCA: "front-proxy-ca", EtcdCA: "etcd-ca",
	} {
		certificate, key, err := Issue(&x509.Certificate{
			Subject: pkix.Name{CommonName: subject}, IsCA: true, BasicConstraintsValid: true,
			NotBefore: from, NotAfter: until, URIs: []*url.URL{mark(encryptedMark)},
			KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		}, nil)
		if err != nil {
			return nil, err
		}
		all[name+".crt"], all[name+".key"] = string(certificate), string(key)
	}
	signer, key, err := NewKey()
	if err != nil {
		return nil, err
	}
	public, err := x509.MarshalPKIXPublicKey(signer.Public())
	all["sa.key"], all["sa.pub"] = string(key), string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}))
	return all, err
}

// NewKey returns a P-256 key, and the same as PEM.
func NewKey() (*ecdsa.PrivateKey, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalECPrivateKey(key)
	return key, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), err
}

// Issue returns a new key and its certificate as PEM. Without an issuer it signs itself.
func Issue(template *x509.Certificate, issuer *tls.Certificate) (certificate, key []byte, err error) {
	signer, key, err := NewKey()
	if err != nil {
		return nil, nil, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: signer}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, signer.Public(), issuer.PrivateKey)
	if err != nil {
		return nil, nil, fmt.Errorf("sign a certificate for %s: %w", template.Subject.CommonName, err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), key, nil
}

// Load returns one certificate authority.
func (a Authorities) Load(name string) (tls.Certificate, error) {
	pair, err := tls.X509KeyPair([]byte(a[name+".crt"]), []byte(a[name+".key"]))
	if err != nil {
		return pair, fmt.Errorf("%s.crt and %[1]s.key are not a pair: %w", name, err)
	}
	return pair, nil
}

// Sign returns a new key and its certificate as PEM, valid for as long as the named authority.
func (a Authorities) Sign(name string, template *x509.Certificate) (certificate, key []byte, err error) {
	issuer, err := a.Load(name)
	if err != nil {
		return nil, nil, err
	}
	template.NotBefore, template.NotAfter = issuer.Leaf.NotBefore, issuer.Leaf.NotAfter
	return Issue(template, &issuer)
}

// Verify says why these are not all the authorities of the cluster that has this CA.
func (a Authorities) Verify(ca string) error {
	for _, name := range []string{ClusterCA, FrontProxyCA, EtcdCA} {
		if _, err := a.Load(name); err != nil {
			return err
		}
	}
	for _, name := range []string{"sa.key", "sa.pub"} {
		if block, _ := pem.Decode([]byte(a[name])); block == nil {
			return fmt.Errorf("%s contains no key", name)
		}
	}
	if !SameAuthority(a[ClusterCA+".crt"], ca) {
		return errors.New("ca.crt is another cluster's")
	}
	return nil
}

// Seal encrypts the authorities under a new key.
func (a Authorities) Seal() (sealed []byte, key string, err error) {
	key = rand.Text()
	box, err := boxFor(key)
	if err != nil {
		return nil, "", err
	}
	plain, err := json.Marshal(a)
	return box.Seal(nil, nil, plain, nil), key, err
}

// Unseal undoes [Authorities.Seal].
func Unseal(sealed []byte, key string) (Authorities, error) {
	box, err := boxFor(key)
	if err != nil {
		return nil, err
	}
	plain, err := box.Open(nil, nil, sealed, nil)
	if err != nil {
		return nil, errors.New("site.key does not open the authorities")
	}
	var opened Authorities
	err = json.Unmarshal(plain, &opened)
	return opened, err
}

func boxFor(key string) (cipher.AEAD, error) {
	sum := sha256.Sum256([]byte(key))
	block, err := aes.NewCipher(sum[:])
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

var dnsName = regexp.MustCompile(`^(\*\.)?([a-z0-9]([a-z0-9-]*[a-z0-9])?\.)*[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)

// CheckSAN says why a name cannot be in a server's certificate.
func CheckSAN(name string) error {
	if _, err := netip.ParseAddr(name); err != nil && !dnsName.MatchString(name) {
		return fmt.Errorf("%q is neither an IP address nor a lower-case DNS name", name)
	}
	return nil
}
