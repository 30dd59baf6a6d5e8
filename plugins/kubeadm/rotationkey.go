package kubeadm

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hpke"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// rotationKey is made by a node for one rotation, so no copy of its disk or its drop-in has it. The new
// authorities are sealed to that of a control plane or a witness. A worker's becomes its kubelet's.
type rotationKey struct {
	Rotation string `json:"rotation"`
	PEM      string `json:"key"`

	private *ecdsa.PrivateKey
	// public is as in [progress.Key].
	public string
}

func makeRotationKey(host *sdk.Host, id string) error {
	_, text, err := bootstrap.NewKey()
	if err != nil {
		return err
	}
	return store.WriteJSON(host, rotationKeyFile, rotationKey{Rotation: id, PEM: string(text)})
}

func readRotationKey(ctx context.Context, host *sdk.Host, id string) (rotationKey, error) {
	key, err := store.ReadJSON[rotationKey](ctx, host, rotationKeyFile)
	blocks := pemBlocks(key.PEM)
	if err != nil || key.Rotation != id || len(blocks) == 0 {
		return key, errors.Join(err, errors.New("there is no key for this rotation"))
	}
	if key.private, err = x509.ParseECPrivateKey(blocks[0].Bytes); err != nil {
		return key, err
	}
	public, err := key.private.PublicKey.Bytes()
	key.public = base64.StdEncoding.EncodeToString(public)
	return key, err
}

func (p progress) publicKey() (*ecdsa.PublicKey, error) {
	point, err := base64.StdEncoding.DecodeString(p.Key)
	if err != nil {
		return nil, err
	}
	return ecdsa.ParseUncompressedPublicKey(elliptic.P256(), point)
}

func sealAuthorities(keys bootstrap.Authorities, rotationID string, to *ecdsa.PublicKey) ([]byte, error) {
	exchange, exchangeErr := to.ECDH()
	plain, err := json.Marshal(keys)
	if err := errors.Join(exchangeErr, err); err != nil {
		return nil, err
	}
	recipient, err := hpke.NewDHKEMPublicKey(exchange)
	if err != nil {
		return nil, err
	}
	return hpke.Seal(recipient, hpke.HKDFSHA256(), hpke.AES256GCM(), []byte(rotationID), plain)
}

// open returns the new authorities.
func (k rotationKey) open(r rotation) (keys bootstrap.Authorities, _ error) {
	exchange, err := k.private.ECDH()
	if err != nil {
		return nil, err
	}
	recipient, err := hpke.NewDHKEMPrivateKey(exchange)
	if err != nil {
		return nil, err
	}
	plain, err := hpke.Open(recipient, hpke.HKDFSHA256(), hpke.AES256GCM(), []byte(r.ID), r.Grants[k.public])
	if err == nil {
		err = json.Unmarshal(plain, &keys)
	}
	if err != nil {
		return nil, fmt.Errorf("open the new authorities with %s: %w", rotationKeyFile, err)
	}
	return keys, keys.Verify(r.CA)
}

// certifyWorker dates the certificate back, for an API server whose clock is some way off.
func certifyWorker(issuer tls.Certificate, node string, key *ecdsa.PublicKey) ([]byte, error) {
	return x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: nodeSubject(node), NotBefore: time.Now().Add(-24 * time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, issuer.Leaf, key, issuer.PrivateKey)
}
