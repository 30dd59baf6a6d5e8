package media

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk/private/tomlfile"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newKey returns a key, and a folder that trusts it.
func newKey(t *testing.T) (ed25519.PrivateKey, string) {
	dir := t.TempDir()
	private, public, err := artifact.NewKey()
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "k.pub"), public, 0o644))
	must(t, os.WriteFile(filepath.Join(dir, "k.key"), private, 0o600))
	key, err := artifact.ReadPrivateKey(filepath.Join(dir, "k.key"))
	must(t, err)
	return key, dir
}

const dropIn = "# Secret.\n\n[node]\nname = 'a'\n"

func signed(t *testing.T, text string, keys ...ed25519.PrivateKey) string {
	content, err := File{Content: []byte(text)}.Sign(keys...)
	must(t, err)
	return string(content)
}

func TestASignatureSurvivesAnEditor(t *testing.T) {
	key, dir := newKey(t)
	other, _ := newKey(t)
	good := signed(t, dropIn, key)
	for name, content := range map[string]string{
		"as signed":          good,
		"Notepad":            "\ufeff" + strings.ReplaceAll(good, "\n", "\r\n"),
		"PowerShell":         "\xff\xfe" + strings.Join(strings.Split(good+"\r\n", ""), "\x00") + "\x00",
		"no last line break": strings.TrimSpace(good),
		"by two keys":        signed(t, dropIn, other, key),
		"signed again":       signed(t, "\ufeff"+signed(t, dropIn, other), key),
	} {
		if text, err := (File{Content: []byte(content)}).VerifyIn(dir); err != nil || string(text) != dropIn {
			t.Errorf("%s: got %q, %v", name, text, err)
		}
		if file, err := tomlfile.Parse(name, []byte(content)); err != nil || len(file.Table) != 1 {
			t.Errorf("%s: it is not the same TOML (%v)", name, err)
		}
	}
}

func TestWhatNoKeyOfTheImageSignedIsRefused(t *testing.T) {
	key, dir := newKey(t)
	other, _ := newKey(t)
	good := signed(t, dropIn, key)
	asARelease := signaturePrefix + base64.StdEncoding.EncodeToString(ed25519.Sign(key, []byte(dropIn))) + "\n" + dropIn
	for content, want := range map[string]string{
		dropIn:                                 "is not signed",
		"log.level = 'debug'\n" + good:         "is not signed",
		good + "role = 'worker'\n":             "was changed",
		strings.Replace(good, "'a'", "'b'", 1): "was changed",
		signed(t, dropIn, other):               "no key in the image",
		signaturePrefix + "?\n" + dropIn:       "no key in the image",
		asARelease:                             "no key in the image",
	} {
		_, err := File{Source: "a.toml", Content: []byte(content)}.VerifyIn(dir)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
	if _, err := (File{Content: []byte(good)}).VerifyIn(t.TempDir()); err == nil {
		t.Error("an image with no key took a drop-in")
	}
}

func TestADropInsSignatureIsNoReleases(t *testing.T) {
	key, _ := newKey(t)
	line, text, err := File{Content: []byte(signed(t, `{"version": "9"}`, key))}.split()
	must(t, err)
	signature, err := base64.StdEncoding.DecodeString(string(line))
	must(t, err)
	for _, manifest := range [][]byte{text, bytes.TrimSpace(text)} {
		if ed25519.Verify(key.Public().(ed25519.PublicKey), manifest, signature) {
			t.Error("it passes for the signature of a manifest")
		}
	}
}
