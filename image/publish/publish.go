// Package publish changes a channel in a folder, a bucket or a registry. Package channel has the format.
//
// The storage is the only record. Each change reads the channel from there, verifies it, and replaces it in one step
// once the files that it names are in place, so a publisher may be killed at any time.
package publish

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"time"

	"keelson.dev/keelson/sdk/private/channel"
)

const (
	// DefaultLifetime lets a weekly refresh fail three times.
	DefaultLifetime = 30 * 24 * time.Hour
	// attempts is how often a change is made again on top of another publisher's.
	attempts = 5
)

// Publisher changes one channel. Its methods return the channel as it then is.
type Publisher struct {
	Location channel.Location
	Name     string
	// Keys each sign the channel. One of them must have signed it before.
	Keys []ed25519.PrivateKey
	// DropKeys allows Keys to lack one that has signed it before.
	DropKeys bool
	// Lifetime is how long the signatures last. Zero keeps the channel's own.
	Lifetime time.Duration
	Gate     Gate
	Now      func() time.Time
	// Note is told of slow steps, and of what the gate has found.
	Note func(text string)
}

// change is one command's work. edit may be called again, with what another publisher has left.
type change struct {
	edit func(offers []channel.Offer) ([]channel.Offer, error)
	// files are uploaded. Only a change that has some can create the channel.
	files []file
}

// Refresh signs the channel again, which puts off its expiry.
func (p Publisher) Refresh(ctx context.Context) (channel.Channel, error) {
	return p.apply(ctx, change{edit: func(offers []channel.Offer) ([]channel.Offer, error) { return offers, nil }})
}

func (p Publisher) apply(ctx context.Context, c change) (channel.Channel, error) {
	if err := channel.CheckName(p.Name); err != nil {
		return channel.Channel{}, err
	}
	to, err := openStore(p.Location, p.Name, p.Note)
	if err != nil {
		return channel.Channel{}, err
	}
	for range attempts {
		if next, err := p.attempt(ctx, to, c); !errors.Is(err, errConflict) {
			return next, err
		}
		p.Note("another publisher has changed the channel; making this change on top of theirs")
	}
	return channel.Channel{}, fmt.Errorf("%s keeps changing; try again when the other publishers are done", p.Location)
}

func (p Publisher) attempt(ctx context.Context, to store, c change) (channel.Channel, error) {
	var before channel.Channel
	found, err := to.read(ctx)
	switch {
	case err == nil:
		before, err = p.verify(found.signed)
	case errors.Is(err, fs.ErrNotExist) && len(c.files) > 0:
		err = nil
	case errors.Is(err, fs.ErrNotExist):
		err = notPublished(p.Location, p.Name)
	}
	if err != nil {
		return before, err
	}
	offers, err := c.edit(slices.Clone(before.Offers))
	if err != nil {
		return before, err
	}
	next := p.successor(before, offers)
	signed, err := next.Sign(p.Keys)
	if err != nil {
		return before, err
	}
	for _, f := range c.files {
		if err := to.upload(ctx, f); err != nil {
			return before, fmt.Errorf("upload %s to %s: %w", f.path, p.Location, err)
		}
	}
	if err := replace(ctx, to, found, signed, next.Offers); err != nil {
		return before, err
	}
	return next, p.deleteRemoved(ctx, to, before.Offers, next.Offers)
}

// verify keeps whoever can write to the storage from having their edits signed by the next publisher. It cannot tell
// an earlier copy from the latest.
func (p Publisher) verify(signed []byte) (channel.Channel, error) {
	var public []ed25519.PublicKey
	for _, key := range p.Keys {
		public = append(public, key.Public().(ed25519.PublicKey))
	}
	found, err := channel.Verify(signed, p.Name, public)
	if errors.Is(err, channel.ErrUntrusted) {
		return found, fmt.Errorf("the channel %s in %s is signed by none of these keys, or was changed since; "+
			"give a --key that has signed it, or delete the channel and add its versions again", p.Name, p.Location)
	} else if err != nil {
		return found, fmt.Errorf("%s: %w", p.Location, err)
	}
	_, signers, err := channel.Inspect(signed)
	for _, key := range public {
		id, idErr := channel.KeyID(key)
		signers, err = slices.DeleteFunc(signers, func(signer string) bool { return signer == id }), cmp.Or(err, idErr)
	}
	if err == nil && len(signers) > 0 && !p.DropKeys {
		err = fmt.Errorf("the channel is also signed by the key %.8s, and devices that trust only that one would refuse "+
			"it from now on; give that --key too, or --drop-keys", signers[0])
	}
	return found, err
}

func (p Publisher) successor(before channel.Channel, offers []channel.Offer) channel.Channel {
	now := p.Now().UTC().Truncate(time.Second)
	lifetime := cmp.Or(p.Lifetime, before.Expires.Sub(before.Signed), DefaultLifetime)
	next := channel.Channel{Name: p.Name, Serial: before.Serial, Signed: now, Expires: now.Add(lifetime), Offers: offers}
	// A shorter life is a change, or devices would go on taking a replay of the copy that lasts longer.
	if !reflect.DeepEqual(offers, before.Offers) || lifetime < before.Expires.Sub(before.Signed) {
		// With the time in it, devices accept a channel that was lost and published afresh, or moved.
		next.Serial = max(before.Serial+1, now.Unix(), before.Serial) // the last, should the first overflow
	}
	return next
}

// replace looks before and after it writes, for storage that cannot make the write depend on what is there.
func replace(ctx context.Context, to store, found stored, signed []byte, offers []channel.Offer) error {
	if err := expect(ctx, to, found.signed); err != nil {
		return err
	}
	if err := to.write(ctx, found, signed, offers); err != nil {
		return err
	}
	return expect(ctx, to, signed)
}

func expect(ctx context.Context, in store, signed []byte) error {
	found, err := in.read(ctx)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if !bytes.Equal(found.signed, signed) {
		return errConflict
	}
	return nil
}

// deleteRemoved leaves the earlier file of a version that is still offered, since a device may be downloading it.
func (p Publisher) deleteRemoved(ctx context.Context, from store, before, after []channel.Offer) error {
	for _, offer := range before {
		if slices.ContainsFunc(after, sameVersion(offer)) {
			continue
		}
		if err := from.delete(ctx, offer); err != nil {
			return fmt.Errorf("%s is no longer offered, but its file is left at %s: %w",
				offer, p.Location.Address(p.Name, offer), err)
		}
	}
	return nil
}

func notPublished(location channel.Location, name string) error {
	return fmt.Errorf("%s has no channel %s; check --to and --channel, or start one with `keelson-image publish add`",
		location, name)
}
