package bootstrap

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/url"
	"slices"
	"time"

	"keelson.dev/keelson/sdk"
)

// A CA's certificate says these things of its cluster, since it reaches every node, drop-in and snapshot.
const (
	// replacesMark is followed by the ID of a CA that the cluster has had.
	replacesMark  = "keelson:replaces:"
	encryptedMark = "keelson:encrypted-secrets"
)

func mark(text string) *url.URL { return &url.URL{Scheme: "urn", Opaque: text} }

func hasMark(ca, text string) bool {
	certificate, err := ParseCertificate(ca)
	return err == nil && slices.ContainsFunc(certificate.URIs, func(u *url.URL) bool { return *u == *mark(text) })
}

// EncryptsFromTheStart says whether a CA was made for a cluster that never has Secrets in the clear.
func EncryptsFromTheStart(ca string) bool { return hasMark(ca, encryptedMark) }

// KeyIDs identifies the key of each certificate in a PEM text, in order.
func KeyIDs(bundle string) (ids []string) {
	for block, rest := pem.Decode([]byte(bundle)); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			ids = append(ids, sdk.Fingerprint(certificate.RawSubjectPublicKeyInfo)[:32])
		}
	}
	return ids
}

// SameOrSuccessor says whether a CA is the earlier one, or has replaced it in any number of rotations.
func SameOrSuccessor(ca, earlier string) bool {
	ids := KeyIDs(earlier)
	return SameAuthority(ca, earlier) || (len(ids) > 0 && hasMark(ca, replacesMark+ids[0]))
}

// Successors makes the authorities that replace these, with keys of the same kind and for ten years.
func (a Authorities) Successors(now time.Time) (Authorities, error) {
	next := Authorities{}
	for _, name := range []string{ClusterCA, FrontProxyCA, EtcdCA} {
		old, err := ParseCertificate(a[name+".crt"])
		if err != nil {
			return nil, err
		}
		signer, key, err := newKeyLike(old.PublicKey)
		if err != nil {
			return nil, err
		}
		// A clock that suits the old authority suits the new.
		template := &x509.Certificate{
			RawSubject: old.RawSubject, IsCA: true, BasicConstraintsValid: true, KeyUsage: old.KeyUsage,
			NotBefore: old.NotBefore, NotAfter: now.AddDate(10, 0, 0), URIs: old.URIs,
		}
		for _, id := range KeyIDs(a[name+".crt"]) {
			template.URIs = append(template.URIs, mark(replacesMark+id))
		}
		der, err := x509.CreateCertificate(rand.Reader, template, template, signer.Public(), signer)
		if err != nil {
			return nil, err
		}
		next[name+".crt"], next[name+".key"] = encodePEM("CERTIFICATE", der), key
	}
	block, _ := pem.Decode([]byte(a["sa.pub"]))
	if block == nil {
		return nil, errors.New("sa.pub contains no key")
	}
	old, _ := x509.ParsePKIXPublicKey(block.Bytes) // one in another form gets the default kind
	signer, key, err := newKeyLike(old)
	if err != nil {
		return nil, err
	}
	public, err := x509.MarshalPKIXPublicKey(signer.Public())
	next["sa.key"], next["sa.pub"] = key, encodePEM("PUBLIC KEY", public)
	return next, err
}

func newKeyLike(old crypto.PublicKey) (signer crypto.Signer, text string, err error) {
	if public, isRSA := old.(*rsa.PublicKey); isRSA {
		signer, err = rsa.GenerateKey(rand.Reader, public.N.BitLen())
	} else {
		signer, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	}
	if err != nil {
		return nil, "", err
	}
	der, err := x509.MarshalPKCS8PrivateKey(signer)
	return signer, encodePEM("PRIVATE KEY", der), err
}

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}
