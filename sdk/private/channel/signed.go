package channel

import (
	"cmp"
	"crypto/ed25519"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/secure-systems-lab/go-securesystemslib/cjson"
	"github.com/theupdateframework/go-tuf/v2/metadata"

	"keelson.dev/keelson/sdk/private/errkind"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

const (
	// KeysDir has, as NAME.pub, the keys that may sign a channel and nothing else.
	KeysDir = "/usr/share/keelson/channel-keys"

	// format changes only if a device must not ignore something new.
	format = "keelson-channel/1"
	// headerField holds what TUF has no field for.
	headerField = "x-keelson"
)

// ErrUntrusted marks a channel that none of the given keys has signed.
var ErrUntrusted = errors.New("untrusted")

type targets = metadata.Metadata[metadata.TargetsType]

type header struct {
	Format string    `json:"format"`
	Name   string    `json:"name"`
	Signed time.Time `json:"signed"`
}

// TrustedKeys returns the release keys and the channel keys of an image. path is as sdk.Host.Path.
func TrustedKeys(path func(string) string) ([]ed25519.PublicKey, error) {
	releaseKeys, err := artifact.ReadKeys(path(upgrade.KeysDir))
	if channelKeys, _ := artifact.ReadKeys(path(KeysDir)); len(channelKeys) > 0 { // most images have none
		return append(releaseKeys, channelKeys...), nil
	}
	return releaseKeys, err
}

// Sign returns the channel's file, with a signature by each key.
func (c Channel) Sign(keys []ed25519.PrivateKey) ([]byte, error) {
	file, err := c.targets()
	if err != nil {
		return nil, err
	}
	payload, err := cjson.EncodeCanonical(file.Signed)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		id, err := KeyID(key.Public().(ed25519.PublicKey))
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(file.Signatures, func(s metadata.Signature) bool { return s.KeyID == id }) {
			file.Signatures = append(file.Signatures, metadata.Signature{KeyID: id, Signature: ed25519.Sign(key, payload)})
		}
	}
	signed, err := file.ToBytes(false)
	if err == nil && len(signed) > MaxSize {
		return nil, fmt.Errorf("the channel would be over the limit of %d KiB; "+
			"remove old versions with `keelson-image publish remove`", MaxSize>>10)
	}
	return signed, err
}

func (c Channel) targets() (*targets, error) {
	file := metadata.Targets(c.Expires.UTC().Truncate(time.Second))
	file.Signed.Version = c.Serial
	file.Signed.UnrecognizedFields = map[string]any{
		headerField: header{Format: format, Name: c.Name, Signed: c.Signed.UTC().Truncate(time.Second)},
	}
	for _, offer := range c.Offers {
		if err := offer.validate(); err != nil {
			return nil, fmt.Errorf("%s: %w", offer, err)
		}
		custom, err := json.Marshal(offer)
		if err != nil {
			return nil, err
		}
		sum, _ := hex.DecodeString(offer.File.SHA256) // it is valid
		file.Signed.Targets[offer.FileName()] = &metadata.TargetFiles{
			Length: offer.File.Size, Hashes: metadata.Hashes{"sha256": sum}, Custom: (*json.RawMessage)(&custom),
		}
	}
	return file, nil
}

// KeyID returns TUF's name for a key.
func KeyID(key ed25519.PublicKey) (string, error) {
	public, err := metadata.KeyFromPublicKey(key)
	if err != nil {
		return "", err
	}
	return public.ID()
}

// Verify returns the channel of that name, if one of the keys has signed the file. See also [Channel.CheckFresh].
func Verify(signed []byte, name string, keys []ed25519.PublicKey) (Channel, error) {
	file, err := parse(signed)
	if err != nil {
		return Channel{}, err
	}
	root := metadata.Root()
	for _, key := range keys {
		public, err := metadata.KeyFromPublicKey(key)
		if err == nil {
			err = root.Signed.AddKey(public, metadata.TARGETS)
		}
		if err != nil {
			return Channel{}, err
		}
	}
	if root.VerifyDelegate(metadata.TARGETS, file) != nil {
		return Channel{}, errkind.Mark(errors.New("the channel is signed by no trusted key, or was changed since; "+
			"sign it with a key in the running image's build.keys or build.channel_keys"), ErrUntrusted)
	}
	channel, err := fromTargets(file)
	if err == nil && channel.Name != name {
		return Channel{}, fmt.Errorf("this is the channel %q, and not %q; publish it under that name instead of copying it",
			channel.Name, name)
	}
	return channel, err
}

// Inspect returns what a file says, and the [KeyID] of each signature, and verifies nothing.
func Inspect(signed []byte) (_ Channel, keyIDs []string, _ error) {
	file, err := parse(signed)
	if err != nil {
		return Channel{}, nil, err
	}
	for _, signature := range file.Signatures {
		keyIDs = append(keyIDs, signature.KeyID)
	}
	channel, err := fromTargets(file)
	return channel, keyIDs, err
}

func parse(signed []byte) (file *targets, err error) {
	const fault = "this is not a channel that `keelson-image publish` made, or it is cut off"
	if len(signed) > MaxSize {
		return nil, errTooLarge()
	}
	defer func() {
		if recover() != nil { // go-tuf follows a nil pointer if a target is null
			file, err = nil, errors.New(fault)
		}
	}()
	if file, err = metadata.Targets().FromBytes(signed); err != nil {
		return nil, fmt.Errorf("%s: %.200s", fault, err.Error())
	}
	return file, nil
}

func errTooLarge() error {
	return fmt.Errorf("this is no channel, as it is over the limit of %d KiB", MaxSize>>10)
}

func fromTargets(file *targets) (Channel, error) {
	var head header
	if decodeAsSigned(file.Signed.UnrecognizedFields[headerField], &head) != nil || head.Format != format {
		return Channel{}, fmt.Errorf("the channel's format is %.40q, and this Keelson reads %s", head.Format, format)
	}
	channel := Channel{Name: head.Name, Serial: file.Signed.Version, Signed: head.Signed, Expires: file.Signed.Expires}
	for _, name := range slices.Sorted(maps.Keys(file.Signed.Targets)) {
		target := file.Signed.Targets[name]
		offer := Offer{File: artifact.Blob{Size: target.Length, SHA256: hex.EncodeToString(target.Hashes["sha256"])}}
		err := decodeAsSigned(target.Custom, &offer)
		if err = cmp.Or(err, offer.validate()); err != nil {
			return Channel{}, fmt.Errorf("the channel's entry for %.200q is malformed: %w", name, err)
		}
		channel.Offers = append(channel.Offers, offer)
	}
	return channel, nil
}

// decodeAsSigned reads only what a signature covers. Of two fields with one name that is the last, whereas decoding
// the file's own text into a struct would merge them, and so let anyone add labels to a cohort.
func decodeAsSigned(value, into any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	var fields map[string]any
	if err := json.Unmarshal(text, &fields); err != nil {
		return err
	}
	if text, err = json.Marshal(fields); err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}
