package snapshots

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"filippo.io/age"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/agekey"
	"keelson.dev/keelson/sdk/private/durable"
)

// ageHeader begins every file in age's format.
const ageHeader = "age-encryption.org/"

// SecretKeyPrefix begins every secret key of age's.
const SecretKeyPrefix = agekey.SecretPrefix

const unsavedKeyWarning = `only this disk has the key to its snapshots, so a copy of one is no backup: ` +
	`save what "keelson cluster snapshot-key" prints, or set snapshots.recipients`

// mayEncrypt is false while the device may fall back to a release that reads only plain snapshots.
// That is one which has left no key, since none is made on trial, or which has written plain ones since.
func (c Config) mayEncrypt(ctx context.Context, host *sdk.Host) (bool, error) {
	onTrial, err := sdk.OnTrial(ctx, host.Facts)
	if err != nil || !onTrial {
		return err == nil, err
	}
	key, _, err := readDeviceKey(host)
	return key != nil && len(c.plainOnes(host)) == 0, err
}

func (c Config) plainOnes(host *sdk.Host) (plain []string) {
	for _, dir := range snapshotDirs(c.Dir) {
		plain = append(plain, ownNames(host, dir)...)
	}
	return slices.DeleteFunc(plain, func(file string) bool { return !strings.HasSuffix(file, plainSuffix) })
}

// encryptedName tells whoever copies the file what else they need.
func (c Config) encryptedName(plain string) string {
	if len(c.Recipients) == 0 {
		return strings.TrimSuffix(plain, plainSuffix) + deviceOnlySuffix
	}
	return strings.TrimSuffix(plain, plainSuffix) + encryptedSuffix
}

// writeEncrypted makes a file of what fill writes, and reads it back with the device's key.
func (c Config) writeEncrypted(host *sdk.Host, file string, fill func(io.Writer) error) error {
	key, err := ensureDeviceKey(host)
	if err != nil {
		return err
	}
	recipients := []age.Recipient{key.Recipient()}
	for _, text := range c.Recipients {
		recipient, err := age.ParseX25519Recipient(text)
		if err != nil {
			return fmt.Errorf("an entry of snapshots.recipients %w", agekey.CheckRecipient(text))
		}
		recipients = append(recipients, recipient)
	}
	written, read := sha256.New(), sha256.New()
	err = store.WriteSynced(host.Path(file), func(to io.Writer) error {
		encrypted, err := age.Encrypt(to, recipients...)
		if err != nil {
			return err
		}
		return errors.Join(fill(io.MultiWriter(encrypted, written)), encrypted.Close())
	})
	if err == nil {
		err = Read(host, file, func(plain io.Reader) error { return store.CopyFrom(plain)(read) })
	}
	if err == nil && !bytes.Equal(written.Sum(nil), read.Sum(nil)) {
		err = fmt.Errorf("%s does not contain what was written to it", file)
	}
	return err
}

// encryptInPlace replaces a plain snapshot. A cut leaves both, and it is done again.
func (c Config) encryptInPlace(host *sdk.Host, plain string) error {
	work := path.Join(path.Dir(plain), unfinishedDir)
	defer func() { _ = os.RemoveAll(host.Path(work)) }() // the next one overwrites it
	staged := path.Join(work, "archive")
	err := store.WithFile(host.Path(plain), func(file *os.File) error {
		info, err := file.Stat()
		if err != nil {
			return err
		}
		if err := c.writeEncrypted(host, staged, store.CopyFrom(file)); err != nil {
			return err
		}
		// The schedule goes by it.
		return os.Chtimes(host.Path(staged), time.Time{}, info.ModTime())
	})
	if err == nil {
		err = durable.Rename(host.Path(staged), host.Path(c.encryptedName(plain)))
	}
	if err != nil {
		return fmt.Errorf("encrypt %s: %w", plain, err)
	}
	return durable.Remove(host.Path(plain))
}

// planEncryption encrypts the snapshots of an earlier release, and those of a trial.
func (s *Snapshotter) planEncryption(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	if onTrial, err := sdk.OnTrial(ctx, host.Facts); onTrial || err != nil || len(s.plainOnes(host)) == 0 {
		return plan.Done(), err
	}
	return plan.Fix(func() error {
		s.Lock()
		defer s.Unlock()
		var errs []error
		for _, plain := range s.plainOnes(host) {
			errs = append(errs, s.encryptInPlace(host, plain))
		}
		return errors.Join(errs...)
	}, "there are snapshots that are not encrypted"), nil
}

// Read hands over the plain content of the snapshot at a device path.
func Read(host *sdk.Host, file string, use func(plain io.Reader) error) error {
	return store.WithFile(host.Path(file), func(snapshot *os.File) error {
		plain, err := Decrypt(host, snapshot, nil)
		if err != nil {
			return err
		}
		return use(plain)
	})
}

// Decrypt tries the device's key after those given, and passes a plain snapshot on as it is.
func Decrypt(host *sdk.Host, snapshot io.Reader, given []age.Identity) (io.Reader, error) {
	buffered := bufio.NewReader(snapshot)
	if start, _ := buffered.Peek(len(ageHeader)); string(start) != ageHeader { // the next read reports an error
		return buffered, nil
	}
	noKey := errors.New(`it is encrypted to other keys than this device's: add --identity with a file that contains ` +
		`the secret key of one of snapshots.recipients, or what "keelson cluster snapshot-key" printed on its node`)
	key, _, err := readDeviceKey(host)
	if len(given) > 0 {
		noKey = errors.New("it is encrypted to other keys than those of --identity and this device's")
	} else if key == nil {
		return nil, errors.Join(err, noKey)
	}
	if key != nil {
		given = append(slices.Clip(given), key)
	}
	plain, err := age.Decrypt(buffered, given...)
	if _, unmatched := errors.AsType[*age.NoIdentityMatchError](err); unmatched {
		return nil, noKey
	}
	return plain, err
}
