package bootkey

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/google/uuid"

	"keelson.dev/keelson/sdk/private/durable"
)

// New writes NAME.key, NAME.crt and the folder NAME.enroll, and returns their paths. It replaces none of them.
// With from, a file or a PKCS #11 URI, it takes that key and writes no NAME.key.
func New(ctx context.Context, name, from string) (written []string, err error) {
	private, certificate, folder := name+".key", name+".crt", name+".enroll"
	if written = []string{private, certificate, folder}; from != "" {
		written = written[1:]
	}
	for _, file := range written {
		if _, err := os.Lstat(file); err == nil {
			return nil, fmt.Errorf("%s exists, and devices may depend on it; choose another name", file)
		}
	}
	k, err := certify(ctx, from)
	if err != nil {
		return nil, err
	}
	files, err := k.enrollment(ctx)
	if err != nil {
		return nil, err
	}
	// In this order, so that no firmware can come to trust a key that was lost.
	if from == "" {
		if err := durable.WriteFile(private, k.private, 0o600); err != nil {
			return nil, err
		}
	}
	for file, content := range files {
		if err := durable.WriteFile(filepath.Join(folder, file), content, 0o644); err != nil {
			return nil, err
		}
	}
	return written, durable.WriteFile(certificate, k.certificatePEM(), 0o644)
}

// certify has a key, or else a new one, sign its own certificate.
func certify(ctx context.Context, from string) (k Key, err error) {
	if from == "" {
		k.private, err = k.run(ctx, nil, "openssl", "genrsa", strconv.Itoa(bits))
	} else {
		k, err = openPrivate(from)
	}
	if err != nil {
		return Key{}, err
	}
	args := append([]string{"req", "-new", "-x509", "-sha256", "-days", "36500", "-subj", "/CN=Keelson boot key"},
		k.either([]string{"-key", keyFile}, []string{"-engine", "pkcs11", "-keyform", "engine", "-key", k.token})...)
	text, err := k.run(ctx, nil, "openssl", args...)
	if err != nil {
		return Key{}, fmt.Errorf("make the key's certificate: %w", err)
	}
	k.certificate, err = parseCertificate("the certificate for "+from, text)
	return k, err
}

// enrollment returns what makes firmware trust the key, by the names of the files.
func (k Key) enrollment(ctx context.Context) (map[string][]byte, error) {
	dir, err := os.MkdirTemp("", "keelson-enroll-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	list, signed := filepath.Join(dir, "list"), filepath.Join(dir, "signed")
	owner := uuid.NewHash(sha256.New(), uuid.Nil, k.certificate.Raw, 8).String()
	if _, err := k.run(ctx, nil, "cert-to-efi-sig-list", "-g", owner, certificateFile, list); err != nil {
		return nil, err
	}
	files := map[string][]byte{"boot.cer": k.certificate.Raw, "u-boot.dtsi": k.uBootNode()}
	for _, variable := range []string{"PK", "KEK", "db"} {
		args := k.either([]string{"-k", keyFile}, []string{"-e", "pkcs11", "-k", k.token})
		args = append(args, "-c", certificateFile, variable, list, signed)
		if _, err := k.run(ctx, nil, "sign-efi-sig-list", args...); err != nil {
			return nil, err
		}
		if files[variable+".auth"], err = os.ReadFile(signed); err != nil {
			return nil, err
		}
	}
	return files, nil
}
