package artifact

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// PublicSuffix ends the name of a public key's file.
const PublicSuffix = ".pub"

const (
	privateBlock = "PRIVATE KEY"
	publicBlock  = "PUBLIC KEY"
)

// NewKey returns the files of a new key, in the PEM forms that OpenSSL uses.
func NewKey() (private, public []byte, err error) {
	publicKey, privateKey, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, nil, err
	}
	private, privateErr := x509.MarshalPKCS8PrivateKey(privateKey)
	public, publicErr := x509.MarshalPKIXPublicKey(publicKey)
	return pem.EncodeToMemory(&pem.Block{Type: privateBlock, Bytes: private}), pem.EncodeToMemory(&pem.Block{Type: publicBlock, Bytes: public}),
		errors.Join(privateErr, publicErr)
}

// ReadPrivateKey reads the file of a key that signs.
func ReadPrivateKey(file string) (ed25519.PrivateKey, error) {
	return readKey[ed25519.PrivateKey](file, privateBlock, x509.ParsePKCS8PrivateKey)
}

// ReadPublicKey reads the file of a key that verifies. It refuses one that
// holds anything more, such as the private key.
func ReadPublicKey(file string) (ed25519.PublicKey, error) {
	return readKey[ed25519.PublicKey](file, publicBlock, x509.ParsePKIXPublicKey)
}

func readKey[K ed25519.PublicKey | ed25519.PrivateKey](file, kind string, parse func([]byte) (any, error)) (K, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	if block, rest := pem.Decode(text); block != nil && block.Type == kind && strings.TrimSpace(string(rest)) == "" {
		parsed, _ := parse(block.Bytes) // which leaves no key
		if key, ok := parsed.(K); ok {
			return key, nil
		}
	}
	return nil, fmt.Errorf("%s is not one Ed25519 %s in PEM; `keelson-image key` makes one", file, strings.ToLower(kind))
}

// ReadKeys reads a folder's public keys. One that is damaged does not disable
// the others, so it fails only if none is left.
func ReadKeys(dir string) ([]ed25519.PublicKey, error) {
	entries, err := os.ReadDir(dir)
	faults := []error{fmt.Errorf("this image trusts no key: it needs a NAME%s in %s", PublicSuffix, dir)}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		faults = append(faults, err)
	}
	var keys []ed25519.PublicKey
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), PublicSuffix) {
			continue
		}
		if key, err := ReadPublicKey(filepath.Join(dir, entry.Name())); err != nil {
			faults = append(faults, err)
		} else {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, errors.Join(faults...)
	}
	return keys, nil
}
