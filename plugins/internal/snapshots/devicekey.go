package snapshots

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"filippo.io/age"
	"github.com/gofrs/flock"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

// The device's key opens its own snapshots. Only a factory reset erases it.
const (
	deviceKeyDir = sdk.StateDir + "/snapshot-key"
	// deviceKeyFile is an identity file, as age-keygen writes one.
	deviceKeyFile = deviceKeyDir + "/identity.txt"
	// savedKeyFile contains the public half of the key that someone has taken a copy of.
	savedKeyFile = deviceKeyDir + "/saved"
)

func deviceKeyCopies() []string { return []string{deviceKeyFile, store.BackupOf(deviceKeyFile)} }

// readDeviceKey returns nil if there is none, and says whether both copies are whole.
// Its error is about the disk: a key that cannot be read just now must not be replaced.
func readDeviceKey(host *sdk.Host) (key *age.X25519Identity, whole bool, err error) {
	whole = true
	for _, file := range deviceKeyCopies() {
		content, readErr := os.ReadFile(host.Path(file))
		if readErr != nil && !errors.Is(readErr, fs.ErrNotExist) {
			err = readErr
		}
		// A key has a checksum, so a damaged one does not parse.
		if found, damage := age.ParseX25519Identity(strings.TrimSpace(string(content))); damage != nil {
			whole = false
		} else if key == nil {
			key = found
		}
	}
	if key != nil {
		return key, whole, nil
	}
	return nil, false, err
}

// ensureDeviceKey makes the key, or repairs one copy from the other.
func ensureDeviceKey(host *sdk.Host) (*age.X25519Identity, error) {
	if err := durable.MkdirAll(host.Path(deviceKeyDir), 0o700); err != nil {
		return nil, err
	}
	// Each reload makes an engine's components anew, while a command of the old ones may run.
	lock := flock.New(host.Path(deviceKeyDir + "/lock"))
	if err := lock.Lock(); err != nil {
		return nil, fmt.Errorf("lock %s: %w", deviceKeyDir, err)
	}
	defer func() { _ = lock.Close() }()
	key, _, err := readDeviceKey(host)
	if key == nil && err == nil {
		key, err = age.GenerateX25519Identity()
	}
	if err != nil {
		return nil, err
	}
	for _, file := range deviceKeyCopies() {
		if err := host.WriteFile(file, []byte(key.String()+"\n"), 0o600); err != nil {
			return nil, err
		}
	}
	return key, nil
}

// isDeviceKeySaved says whether "keelson cluster snapshot-key" has printed the present key.
func isDeviceKeySaved(ctx context.Context, host *sdk.Host) bool {
	saved, _ := host.ReadFile(ctx, savedKeyFile) // if unknown, it is not
	key, _, _ := readDeviceKey(host)
	return key != nil && string(saved) == key.Recipient().String()
}

// PrintDeviceKey writes the secret key as an identity file, and notes that someone now has a copy.
func PrintDeviceKey(host *sdk.Host, to io.Writer) error {
	key, _, err := readDeviceKey(host)
	if key == nil {
		return errors.Join(err, errors.New("this node has no key for snapshots yet: "+
			"a control plane makes one once its API is up and its slot is committed"))
	}
	public := key.Recipient().String()
	if _, err := fmt.Fprintf(to, "# public key: %s\n%s\n", public, key); err != nil {
		return err
	}
	return host.WriteFile(savedKeyFile, []byte(public), 0o600)
}

// KeyWarning is empty unless only this disk has the key that opens a snapshot.
func KeyWarning(ctx context.Context, host *sdk.Host, file string) string {
	if strings.HasSuffix(file, deviceOnlySuffix) && !isDeviceKeySaved(ctx, host) {
		return unsavedKeyWarning
	}
	return ""
}
