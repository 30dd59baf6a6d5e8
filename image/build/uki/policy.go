package uki

import (
	"bytes"
	"context"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"debug/pe"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"slices"
)

const (
	// kernelPCR is the TPM's register into which the stub measures the image.
	kernelPCR = 11
	// policyPCR is the command TPM2_PolicyPCR, and its selection of kernelPCR in the SHA-256 bank.
	policyPCR = "\x00\x00\x01\x7f" + "\x00\x00\x00\x01" + "\x00\x0b" + "\x03\x00\x08\x00"
)

// Signer signs a message's SHA-256 by PKCS #1 v1.5.
type Signer interface {
	Public() *rsa.PublicKey
	Sign(ctx context.Context, message []byte) ([]byte, error)
}

// signedPolicy is as systemd-measure writes it, and systemd-cryptsetup reads it.
type signedPolicy struct {
	PCRs        []int  `json:"pcrs"`
	Fingerprint string `json:"pkfp"`
	Policy      string `json:"pol"`
	Signature   []byte `json:"sig"`
}

// WithPolicy adds the key, and its signature of what the TPM holds once the stub has measured this image.
// A secret that is sealed to the key is then given to this image, and to no image that the key has not signed.
func WithPolicy(ctx context.Context, image []byte, key Signer) ([]byte, error) {
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return nil, err
	}
	image, err = Join(image, Section{".pcrpkey", pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})})
	if err != nil {
		return nil, err
	}
	register, err := measure(image)
	if err != nil {
		return nil, err
	}
	policy := hash(make([]byte, sha256.Size), []byte(policyPCR), hash(register))
	signature, err := key.Sign(ctx, policy)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(map[string][]signedPolicy{"sha256": {{
		PCRs: []int{kernelPCR}, Fingerprint: hex.EncodeToString(hash(x509.MarshalPKCS1PublicKey(key.Public()))),
		Policy: hex.EncodeToString(policy), Signature: signature,
	}}})
	if err != nil {
		return nil, err
	}
	return Join(image, Section{".pcrsig", text})
}

// measure predicts kernelPCR. The order is that of the UKI specification.
func measure(image []byte) ([]byte, error) {
	file, err := pe.NewFile(bytes.NewReader(image))
	if err != nil {
		return nil, err
	}
	register := make([]byte, sha256.Size)
	for _, name := range []string{".linux", ".osrel", ".cmdline", ".initrd", ".uname", ".sbat", ".pcrpkey"} {
		if section := file.Section(name); section != nil {
			register = hash(register, hash([]byte(name+"\x00")))
			register = hash(register, hash(image[section.Offset:][:section.VirtualSize]))
		}
	}
	return register, nil
}

func hash(parts ...[]byte) []byte {
	sum := sha256.Sum256(slices.Concat(parts...))
	return sum[:]
}
