package bootkey

import (
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"keelson.dev/keelson/sdk/private/settings"
	"keelson.dev/keelson/sdk/private/textfile"
)

const maxFileSize = 64 * settings.KiB

var margins = regexp.MustCompile(`(?m)^[ \t]+|[ \t]+$`)

// ReadCertificate reads a boot key's certificate, in PEM or DER.
func ReadCertificate(file string) (*x509.Certificate, error) {
	content, err := readSmall(file)
	if err != nil {
		return nil, err
	}
	return parseCertificate(file, content)
}

func parseCertificate(name string, content []byte) (*x509.Certificate, error) {
	certificate, err := x509.ParseCertificate(content)
	if err != nil {
		switch blocks := pemBlocks(name, content); {
		case len(blocks) == 0:
			return nil, fmt.Errorf("%s is damaged, or no certificate; give the NAME.crt of `%s`", name, keyCommand)
		case len(blocks) > 1:
			return nil, fmt.Errorf("%s contains more than one certificate or key; leave only the boot key's certificate", name)
		case blocks[0].Type != "CERTIFICATE":
			return nil, fmt.Errorf("%s is a %s, not a certificate; give the NAME.crt of `%s`",
				name, strings.ToLower(blocks[0].Type), keyCommand)
		default:
			if certificate, err = x509.ParseCertificate(blocks[0].Bytes); err != nil {
				return nil, fmt.Errorf("%s is damaged; restore it: %w", name, err)
			}
		}
	}
	if public, ok := certificate.PublicKey.(*rsa.PublicKey); !ok || public.N.BitLen() != bits {
		return nil, fmt.Errorf("%s is not of an RSA key of %d bits, the only kind that every firmware and TPM takes; "+
			"make one with `%s`", name, bits, keyCommand)
	}
	return certificate, nil
}

// readPrivate returns a private key's file in clean PEM.
func readPrivate(file string) ([]byte, error) {
	content, err := readSmall(file)
	if err != nil {
		return nil, err
	}
	for _, block := range pemBlocks(file, content) {
		switch {
		case !strings.HasSuffix(block.Type, "PRIVATE KEY"):
		case strings.HasPrefix(block.Type, "ENCRYPTED") || len(block.Headers) > 0:
			return nil, fmt.Errorf("%s has a passphrase; have OpenSSL ask for that, with <(openssl pkey -in %[1]s)", file)
		default:
			return pem.EncodeToMemory(block), nil
		}
	}
	return nil, fmt.Errorf("%s is damaged, or no private key in PEM; give the NAME.key of `%s`", file, keyCommand)
}

func pemBlocks(name string, content []byte) (blocks []*pem.Block) {
	text, _ := textfile.Decode(name, content) // what is no text has no blocks
	for block, rest := pem.Decode(margins.ReplaceAll(text, nil)); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	return blocks
}

// readSmall also reads a pipe.
func readSmall(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, int64(maxFileSize)+1))
	if err != nil {
		return nil, err
	}
	return content, textfile.CheckSize(name, content, maxFileSize)
}
