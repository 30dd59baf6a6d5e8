package releases

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"os"

	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// NewKey writes NAME.key and NAME.pub, and returns their paths. It replaces neither.
func NewKey(name string) (privateFile, publicFile string, err error) {
	privateFile, publicFile = name+".key", name+artifact.PublicSuffix
	for _, file := range []string{privateFile, publicFile} {
		if _, err := os.Lstat(file); err == nil {
			return "", "", fmt.Errorf("%s exists, and devices may depend on it; choose another name", file)
		}
	}
	private, public, err := artifact.NewKey()
	if err != nil {
		return "", "", err
	}
	// In this order, so that no image can come to trust a key that was lost.
	if err := durable.WriteFile(privateFile, private, 0o600); err != nil {
		return "", "", err
	}
	return privateFile, publicFile, durable.WriteFile(publicFile, public, 0o644)
}

// ReadKeys reads private keys.
func ReadKeys(files []string) (keys []ed25519.PrivateKey, err error) {
	for _, file := range files {
		key, err := artifact.ReadPrivateKey(file)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// Signature returns a key's signature of the release in a file.
func Signature(releaseFile, keyFile string) (string, error) {
	key, err := artifact.ReadPrivateKey(keyFile)
	if err != nil {
		return "", err
	}
	file, err := os.Open(releaseFile)
	if err != nil {
		return "", err
	}
	start, err := io.ReadAll(io.LimitReader(file, artifact.MaxHead))
	if err := errors.Join(err, file.Close()); err != nil {
		return "", err
	}
	head, err := artifact.ParseHead(start)
	if err != nil {
		return "", fmt.Errorf("%s: %w", releaseFile, err)
	}
	return head.Sign(key), nil
}
