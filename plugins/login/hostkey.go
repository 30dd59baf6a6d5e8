package login

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/crypto/ssh"

	"keelson.dev/keelson/sdk"
)

// hostKeyFile is where an upgrade keeps it and a factory reset erases it.
const hostKeyFile = sdk.StateDir + "/login/ssh_host_ed25519_key"

var errNoHostKey = errors.New("the device has no usable host key in " + hostKeyFile)

func hostKeyFingerprint(ctx context.Context, host *sdk.Host) (string, error) {
	text, err := host.ReadFile(ctx, hostKeyFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	key, err := ssh.ParsePrivateKey(text)
	if err != nil {
		return "", errNoHostKey
	}
	return ssh.FingerprintSHA256(key.PublicKey()), nil
}

// ensureHostKey returns the key's fingerprint. It replaces a damaged key, with which nobody could log in.
func ensureHostKey(ctx context.Context, host *sdk.Host) (string, error) {
	if fingerprint, err := hostKeyFingerprint(ctx, host); !errors.Is(err, errNoHostKey) {
		return fingerprint, err
	}
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return "", err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return "", err
	}
	if err := host.WriteFile(hostKeyFile, pem.EncodeToMemory(block), 0o600); err != nil {
		return "", fmt.Errorf("keep the host key: %w", err)
	}
	host.Log.Info("made a new host key")
	return hostKeyFingerprint(ctx, host)
}
