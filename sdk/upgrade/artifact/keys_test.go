package artifact_test

import (
	"crypto/ecdh"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk/upgrade/artifact"
)

func keyFile(t *testing.T, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func newKey(t *testing.T) (private, public string) {
	t.Helper()
	privateText, publicText, err := artifact.NewKey()
	if err != nil {
		t.Fatal(err)
	}
	return string(privateText), string(publicText)
}

func TestKeysAreReadAsEditorsSaveThem(t *testing.T) {
	private, public := newKey(t)
	for name, save := range map[string]func(string) string{
		"byte order mark": func(text string) string { return "\ufeff" + text },
		"Windows":         strings.NewReplacer("\n", "\r\n").Replace,
		"UTF-16": func(text string) string {
			return "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"
		},
		"indented": func(text string) string { return "  " + strings.ReplaceAll(text, "\n", "\n  ") },
	} {
		signer, privateErr := artifact.ReadPrivateKey(keyFile(t, save(private)))
		verifier, publicErr := artifact.ReadPublicKey(keyFile(t, save(public)))
		if privateErr != nil || publicErr != nil || !verifier.Equal(signer.Public()) {
			t.Errorf("%s: got %v and %v", name, privateErr, publicErr)
		}
	}
}

func TestARefusedKeyIsToldWhy(t *testing.T) {
	private, public := newKey(t)
	relabel := func(kind string) string { return strings.ReplaceAll(private, "PRIVATE KEY", kind) }
	other, _ := ecdh.P256().GenerateKey(nil)
	der, _ := x509.MarshalPKCS8PrivateKey(other)
	lines := strings.SplitAfter(private, "\n")
	for text, want := range map[string]string{
		relabel("ENCRYPTED PRIVATE KEY"): "has a passphrase",
		relabel("OPENSSH PRIVATE KEY"):   "OpenSSH",
		public:                           "it is a public key",
		lines[0] + lines[1]:              "damaged",
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})): "another algorithm",
		"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 119\n": "git lfs pull",
	} {
		_, err := artifact.ReadPrivateKey(keyFile(t, text))
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, lines[1][20:40]) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for text, want := range map[string]string{
		private:                     "it contains a private key",
		"\ufeff" + private + public: "it contains a private key",
		public + public:             "more than the key",
		"ssh-ed25519 AAAA me":       "OpenSSH",
	} {
		if _, err := artifact.ReadPublicKey(keyFile(t, text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
