// Package bootkey holds the key that signs what a device boots: its boot loader, its kernel with the root's hash, and
// the policy under which its TPM gives up the disk's key. OpenSSL, sbsign, efitools and mkimage do the signing.
package bootkey

import (
	"bytes"
	"context"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/image/internal/run"
)

const (
	// bits is the one size that every firmware and every TPM takes.
	bits = 2048
	// tokenScheme begins the name of a key that is in an HSM or on a smart card.
	tokenScheme = "pkcs11:"
	keyCommand  = "keelson-image key --secure-boot NAME"

	// The signing programs read the key and the certificate from these, so that neither is copied to a disk.
	keyFile         = "/dev/fd/3"
	certificateFile = "/dev/fd/4"
)

// Key is a private key with its certificate.
type Key struct {
	certificate *x509.Certificate
	// Either private has the key's file, or token its PKCS #11 URI.
	private []byte
	token   string
}

// Open takes a key's file or PKCS #11 URI, and checks that it can sign for the certificate in a file.
func Open(ctx context.Context, key, certificate string) (Key, error) {
	k, err := openPrivate(key)
	if err != nil {
		return Key{}, err
	}
	if k.certificate, err = ReadCertificate(certificate); err != nil {
		return Key{}, err
	}
	switch _, err := k.Sign(ctx, []byte("a trial of the key")); {
	case errors.Is(err, rsa.ErrVerification):
		return Key{}, fmt.Errorf("%s is not the key of the certificate %s; give the one that it was made with",
			key, certificate)
	case err != nil:
		return Key{}, fmt.Errorf("cannot sign with %s, which must be a private RSA key: %w", key, err)
	}
	return k, nil
}

func openPrivate(key string) (Key, error) {
	if !strings.HasPrefix(key, tokenScheme) {
		private, err := readPrivate(key)
		return Key{private: private}, err
	}
	if strings.Contains(key, "pin-value=") {
		return Key{}, errors.New("every user of this machine could read a PIN in the key's URI; " +
			"put it in a file, and give pin-source=file:PATH")
	}
	return Key{token: key}, nil
}

// Public returns the key's public half.
func (k Key) Public() *rsa.PublicKey { return k.certificate.PublicKey.(*rsa.PublicKey) }

// Sign returns the PKCS #1 v1.5 signature of a message's SHA-256.
func (k Key) Sign(ctx context.Context, message []byte) ([]byte, error) {
	signature, err := k.run(ctx, message, "openssl",
		k.either([]string{"dgst", "-sha256", "-sign", keyFile},
			[]string{"dgst", "-sha256", "-engine", "pkcs11", "-keyform", "engine", "-sign", k.token})...)
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256(message)
	return signature, rsa.VerifyPKCS1v15(k.Public(), crypto.SHA256, digest[:], signature)
}

// SignEFI signs the EFI program in a file, in place.
func (k Key) SignEFI(ctx context.Context, file string) error {
	args := k.either([]string{"--key", keyFile}, []string{"--engine", "pkcs11", "--key", k.token})
	_, err := k.run(ctx, nil, "sbsign", append(args, "--cert", certificateFile, "--output", file, file)...)
	return err
}

// either chooses a program's arguments by where the key is.
func (k Key) either(inFile, inToken []string) []string {
	if k.token != "" {
		return inToken
	}
	return inFile
}

// run gives a program the key and the certificate, and returns its output.
func (k Key) run(ctx context.Context, input []byte, program string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin = bytes.NewReader(input)
	return k.runCommand(cmd)
}

func (k Key) runCommand(cmd *exec.Cmd) ([]byte, error) {
	for _, content := range [][]byte{k.private, k.certificatePEM()} {
		descriptor, err := unix.MemfdCreate("boot key", unix.MFD_CLOEXEC)
		if err != nil {
			return nil, os.NewSyscallError("memfd_create", err)
		}
		file := os.NewFile(uintptr(descriptor), "boot key")
		defer func() { _ = file.Close() }()
		if _, err := file.Write(content); err != nil {
			return nil, err
		}
		cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	}
	output, err := run.Output(cmd)
	return []byte(output), err
}

func (k Key) certificatePEM() []byte {
	if k.certificate == nil {
		return nil
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: k.certificate.Raw})
}
