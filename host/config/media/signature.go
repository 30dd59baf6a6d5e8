package media

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"keelson.dev/keelson/sdk/private/textfile"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

const (
	// signaturePrefix starts a signed drop-in. To TOML the line is a comment.
	signaturePrefix = "# keelson-signature: "
	signAdvice      = "sign it with `keelson-image site sign FILE --key NAME.key`"
)

// ErrUnsigned means that a drop-in has no signature at all.
var ErrUnsigned = errors.New("it is not signed")

// forDropIns keeps a drop-in's signature from passing for a release's, which has no context, and the reverse.
func forDropIns() *ed25519.Options { return &ed25519.Options{Context: "keelson drop-in"} }

// split returns the signatures, if any, and the text as the config's parser reads it.
// So an editor's encoding, line ends and last empty lines make no difference.
func (f File) split() (signatures, text []byte, err error) {
	if text, err = textfile.Decode(f.Source, f.Content); err != nil {
		return nil, nil, err
	}
	if rest, signed := bytes.CutPrefix(text, []byte(signaturePrefix)); signed {
		signatures, text, _ = bytes.Cut(rest, []byte("\n"))
	}
	return bytes.TrimSpace(signatures), slices.Concat(bytes.TrimRight(text, " \t\n"), []byte("\n")), nil
}

// Sign returns the content with a signature by each key, in place of any that it had.
func (f File) Sign(keys ...ed25519.PrivateKey) ([]byte, error) {
	if len(keys) > artifact.MaxSignatures {
		return nil, fmt.Errorf("a device reads at most %d signatures; give fewer keys", artifact.MaxSignatures)
	}
	_, text, err := f.split()
	if err != nil {
		return nil, err
	}
	var signatures []byte
	for _, key := range keys {
		signature, err := key.Sign(nil, text, forDropIns())
		if err != nil {
			return nil, err
		}
		signatures = append(signatures, signature...)
	}
	return slices.Concat([]byte(signaturePrefix+base64.StdEncoding.EncodeToString(signatures)+"\n"), text), nil
}

// VerifyIn returns the text that one of the folder's public keys has signed.
func (f File) VerifyIn(keysDir string) ([]byte, error) {
	line, text, err := f.split()
	if err != nil {
		return nil, err
	} else if len(line) == 0 {
		return nil, fmt.Errorf("%s is refused: %w in its first line; %s", f.Source, ErrUnsigned, signAdvice)
	}
	keys, err := artifact.ReadKeys(keysDir)
	if err != nil {
		return nil, fmt.Errorf("%s is refused: %w", f.Source, err)
	}
	signatures, err := base64.StdEncoding.DecodeString(string(line))
	if err == nil && len(signatures) <= artifact.MaxSignatures*ed25519.SignatureSize {
		for signature := range slices.Chunk(signatures, ed25519.SignatureSize) {
			for _, key := range keys {
				if ed25519.VerifyWithOptions(key, text, signature, forDropIns()) == nil {
					return text, nil
				}
			}
		}
	}
	return nil, fmt.Errorf("%s is refused: it was changed after it was signed, or no key in the image signed it; %s",
		f.Source, signAdvice)
}
