package luks

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"keelson.dev/keelson/sdk"
)

// The types of a header's tokens.
const (
	sealToken  = "systemd-tpm2"
	resetToken = "keelson-reset"
	// escrowID is that of the token which has the recovery key, encrypted to the fleet's keys.
	escrowID = "0"
)

// Token is one of a header's.
type Token struct {
	Type     string   `json:"type"`
	Keyslots []string `json:"keyslots"`
	// PCRs are those whose values a seal demands.
	PCRs []int `json:"tpm2-pcrs,omitempty"`
	// Key is the recovery key in age's armor, for the Recipients.
	Key        string `json:"key,omitempty"`
	Recipients string `json:"recipients,omitempty"`
	// Files outlast a factory reset, at the top of the persistent partition.
	Files map[string]string `json:"files,omitempty"`
}

// Header is a volume's metadata.
type Header struct {
	Tokens map[string]Token `json:"tokens"`
}

// Escrow has no Key unless the fleet can read the recovery key.
func (h Header) Escrow() Token { return h.Tokens[escrowID] }

// Seals lists the ways in which a TPM unlocks the volume.
func (h Header) Seals() []Token {
	return slices.DeleteFunc(h.ofType(sealToken), func(t Token) bool { return len(t.Keyslots) == 0 })
}

// IsDestroyed says whether a factory reset has given the volume up.
func (h Header) IsDestroyed() bool { return len(h.ofType(resetToken)) > 0 }

func (h Header) ofType(kind string) []Token {
	return slices.DeleteFunc(slices.Collect(maps.Values(h.Tokens)), func(t Token) bool { return t.Type != kind })
}

// Volume is an encrypted device.
type Volume struct {
	host *sdk.Host
	// Device is its device path.
	Device string
}

// At returns the volume on the device that the kernel calls name.
func At(host *sdk.Host, name string) Volume { return Volume{host, "/dev/" + name} }

func (v Volume) cryptsetup(input []byte, args ...string) sdk.Program {
	return sdk.Program{Name: "cryptsetup", Args: append(args, v.host.Path(v.Device)), Input: input}
}

// Run runs cryptsetup, with the device as its last argument.
func (v Volume) Run(ctx context.Context, input []byte, args ...string) error {
	_, err := v.host.Programs.Run(ctx, v.cryptsetup(input, args...))
	return err
}

// Query is Run for what changes nothing.
func (v Volume) Query(ctx context.Context, args ...string) ([]byte, error) {
	return v.host.Programs.Query(ctx, v.cryptsetup(nil, args...))
}

// Header needs no key.
func (v Volume) Header(ctx context.Context) (h Header, _ error) {
	text, err := v.Query(ctx, "luksDump", "--dump-json-metadata")
	if err == nil {
		err = json.Unmarshal(text, &h)
	}
	if err != nil {
		return h, fmt.Errorf("read the LUKS2 header of %s: %w", v.Device, err)
	}
	return h, nil
}

// SetEscrow replaces the copy of the recovery key that the fleet can read.
func (v Volume) SetEscrow(ctx context.Context, escrow Token) error {
	return v.importToken(ctx, escrow, "--token-id", escrowID, "--token-replace")
}

func (v Volume) importToken(ctx context.Context, token Token, options ...string) error {
	token.Keyslots = []string{}
	text, _ := json.Marshal(token) // plain data
	return v.Run(ctx, text, append([]string{"token", "import"}, options...)...)
}

// Destroy erases every key of the volume, which stays usable until it is closed. It first marks the volume, since one
// that merely does not unlock is never formatted.
func (v Volume) Destroy(ctx context.Context, keep map[string]string) error {
	err := v.importToken(ctx, Token{Type: resetToken, Files: keep})
	if err == nil {
		err = v.Run(ctx, nil, "erase", "--batch-mode")
	}
	if err != nil {
		return fmt.Errorf("destroy the keys of %s: %w", v.Device, err)
	}
	return nil
}
