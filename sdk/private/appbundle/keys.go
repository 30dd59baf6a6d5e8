package appbundle

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// KeysFile contains the [Keys] that an OS image trusts, as JSON. No config can add one.
const KeysFile = "/usr/share/keelson/app-keys.json"

// Key may sign the bundles of some apps.
type Key struct {
	// Name is the board's for it.
	Name   string            `json:"name"`
	Public ed25519.PublicKey `json:"public"`
	Apps   []string          `json:"apps"`
	Grant
}

// Keys are an image's.
type Keys []Key

// ReadKeys takes a missing file for no keys.
func ReadKeys(file string) (keys Keys, _ error) {
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err == nil {
		err = json.Unmarshal(text, &keys)
	}
	if err != nil {
		return nil, fmt.Errorf("read the app keys in %s, which `keelson-image build` writes: %w", KeysFile, err)
	}
	return keys, nil
}

// Apps names those that the keys may sign.
func (all Keys) Apps() (names []string) {
	for _, key := range all {
		names = append(names, key.Apps...)
	}
	return names
}

// Verify returns the key that has signed a bundle, if it may sign that app.
func (all Keys) Verify(head Head) (Key, error) {
	return all.find(head.Manifest.Name, func(public ed25519.PublicKey) bool {
		return len(public) == ed25519.PublicKeySize && ed25519.Verify(public, head.Signed, head.signature)
	})
}

// For returns the public half of a key, if it may sign an app.
func (all Keys) For(app string, private ed25519.PrivateKey) (Key, error) {
	return all.find(app, func(public ed25519.PublicKey) bool { return public.Equal(private.Public()) })
}

func (all Keys) find(app string, signs func(ed25519.PublicKey) bool) (Key, error) {
	err := errors.New("the signature is by none of the keys in the board's build.app_keys; sign with one of those")
	if len(all) == 0 {
		err = errors.New("the OS image trusts no app key; add one to the board's build.app_keys, and release that")
	}
	for _, key := range all {
		switch {
		case !signs(key.Public):
		case slices.Contains(key.Apps, app):
			return key, nil
		default:
			err = fmt.Errorf("the key %s may sign only %s; sign with another, or add %s to build.app_keys.%[1]s.apps",
				key.Name, strings.Join(key.Apps, ", "), app)
		}
	}
	return Key{}, err
}
