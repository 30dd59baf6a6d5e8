package artifact

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"keelson.dev/keelson/sdk/private/textfile"
)

// PublicSuffix ends the name of a public key's file.
const PublicSuffix = ".pub"

const (
	privateBlock = "PRIVATE KEY"
	publicBlock  = "PUBLIC KEY"
)

// indentation is what a key keeps from the YAML or the mail that it was copied out of.
var indentation = regexp.MustCompile(`(?m)^[ \t]+`)

// NewKey returns the files of a new key, in the PEM forms that OpenSSL uses.
func NewKey() (private, public []byte, err error) {
	publicKey, privateKey, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, nil, err
	}
	private, privateErr := x509.MarshalPKCS8PrivateKey(privateKey)
	public, publicErr := x509.MarshalPKIXPublicKey(publicKey)
	private = pem.EncodeToMemory(&pem.Block{Type: privateBlock, Bytes: private})
	public = pem.EncodeToMemory(&pem.Block{Type: publicBlock, Bytes: public})
	return private, public, errors.Join(privateErr, publicErr)
}

// ReadPrivateKey reads the file of a key that signs.
func ReadPrivateKey(file string) (ed25519.PrivateKey, error) {
	return readKey[ed25519.PrivateKey](file, privateBlock, x509.ParsePKCS8PrivateKey)
}

// ReadPublicKey reads the file of a key that verifies. It refuses one that
// contains anything more, such as the private key.
func ReadPublicKey(file string) (ed25519.PublicKey, error) {
	return readKey[ed25519.PublicKey](file, publicBlock, x509.ParsePKIXPublicKey)
}

func readKey[K ed25519.PublicKey | ed25519.PrivateKey](file, kind string, parse func([]byte) (any, error)) (K, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	if text, err = textfile.Decode(file, text); err != nil {
		return nil, fmt.Errorf("read a key in PEM: %w", err)
	}
	text = bytes.TrimSpace(indentation.ReplaceAll(text, nil))
	block, rest := pem.Decode(text)
	var cause string
	switch {
	case kind == publicBlock && bytes.Contains(text, []byte(privateBlock)):
		cause = "it contains a private key, which must stay off the devices; give the " + PublicSuffix + " file"
	case bytes.HasPrefix(text, []byte("ssh-")) || bytes.Contains(text, []byte("BEGIN OPENSSH")):
		cause = "it is in OpenSSH's format; give a key that `keelson-image key` or `openssl genpkey` made"
	case block == nil:
		cause = "it is damaged, or no key; restore it with its BEGIN and END lines, and its line breaks"
	case block.Type == "ENCRYPTED "+kind:
		cause = fmt.Sprintf("it has a passphrase; have OpenSSL ask for that, with --key <(openssl pkey -in %s)", file)
	case block.Type == publicBlock && kind == privateBlock:
		cause = "it is a public key; give the private one, NAME.key"
	case len(rest) > 0:
		cause = "it contains more than the key; leave only the lines from one BEGIN to its END"
	default:
		parsed, _ := parse(block.Bytes) // which leaves no key
		if key, ok := parsed.(K); ok && block.Type == kind {
			return key, nil
		}
		cause = "it is of another algorithm, or damaged; restore it, or if no device trusts it, run `keelson-image key`"
	}
	return nil, fmt.Errorf("%s is not one Ed25519 %s in PEM: %s", file, strings.ToLower(kind), cause)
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
