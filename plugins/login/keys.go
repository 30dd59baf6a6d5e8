package login

import (
	"crypto/rsa"
	"strings"

	"golang.org/x/crypto/ssh"
)

// leastRSABits is the size below which RSA is no longer safe.
const leastRSABits = 2048

// parseKey reads the line of a .pub file.
func parseKey(text string) (ssh.PublicKey, mistake) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	switch {
	case strings.Contains(text, "PRIVATE KEY"), strings.HasPrefix(text, "PuTTY-User-Key-File"):
		return nil, "is a private key, which must stay with its owner: give the line in the .pub file"
	case strings.HasPrefix(text, "---- BEGIN SSH2"):
		return nil, `is in the format that PuTTY saves: convert it with "ssh-keygen -i -f FILE"`
	case strings.ContainsAny(text, "\r\n"):
		return nil, "has several lines: give each key as a string of its own, on one line"
	}
	key, comment, options, _, err := ssh.ParseAuthorizedKey([]byte(text))
	switch {
	case err != nil:
		return nil, `is not a whole public key: give the line in the .pub file, such as "ssh-ed25519 AAAA… name"`
	case len(options) > 0:
		return nil, `has options or a host name before the key's type, which are not supported: start at "` +
			mistake(key.Type()) + `"`
	case strings.Contains(comment, " AAAA"):
		return nil, "has several keys: give each as a string of its own"
	}
	return key, ""
}

// keyLine leaves out the comment, so that a new one does not count as another key.
func keyLine(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

func admittedKey(text string) (string, mistake) {
	key, wrong := parseKey(text)
	if wrong != "" {
		return "", wrong
	}
	if _, isCertificate := key.(*ssh.Certificate); isCertificate {
		return "", "is a certificate: put the key that signed it in authorities"
	}
	if isWeak(key) {
		return "", `is too weak: make another with "ssh-keygen -t ed25519"`
	}
	return keyLine(key), ""
}

func isWeak(key ssh.PublicKey) bool {
	if plain, ok := key.(ssh.CryptoPublicKey); ok {
		if public, isRSA := plain.CryptoPublicKey().(*rsa.PublicKey); isRSA {
			return public.N.BitLen() < leastRSABits
		}
	}
	return key.Type() == "ssh-dss"
}

func revokedKey(text string) (string, mistake) {
	key, wrong := parseKey(text)
	if certificate, isCertificate := key.(*ssh.Certificate); isCertificate {
		key = certificate.Key
	}
	switch {
	case wrong != "":
		return "", wrong
	case isWeak(key):
		// ssh-keygen cannot read every such key, and would then make no list at all. It takes any fingerprint.
		return "hash: " + ssh.FingerprintSHA256(key), ""
	}
	return "key: " + keyLine(key), ""
}
