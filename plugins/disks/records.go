package disks

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

const recordsKey = "disks"

// record is the disk that a name has been given.
type record struct {
	// UUID is that of its filesystem, by which it is found.
	UUID string `json:"uuid"`
	// Identity is for naming it when it is missing.
	Identity string `json:"identity"`
	// Wiped are the values of wipe that have had their turn.
	Wiped []string `json:"wiped,omitempty"`
}

// records are by name. They outlast the names' tables.
type records map[string]record

func readRecords(ctx context.Context, host *sdk.Host) (records, error) {
	all, err := store.LoadState[records](ctx, host, recordsKey)
	if err != nil {
		return nil, fmt.Errorf("read which disks the device has: %w", err)
	}
	return all, nil
}

func (r record) hasSpent(wipe string) bool { return wipe == "" || slices.Contains(r.Wiped, wipe) }

// spend counts a value as used even if there was nothing to wipe, or it would lie in wait for the next disk.
func (r record) spend(wipe string) record {
	if !r.hasSpent(wipe) {
		r.Wiped = append(slices.Clip(r.Wiped), wipe)
	}
	return r
}

func (r records) save(ctx context.Context, host *sdk.Host, disk string, changed record) error {
	all := records{}
	maps.Copy(all, r)
	all[disk] = changed
	return store.SaveState(ctx, host, recordsKey, all)
}

// uuidPrefix starts the UUID of every filesystem that is made for a name. By it a device that has lost its records,
// as with its system disk, knows its data disks.
func uuidPrefix(disk string) string {
	digits := sdk.Fingerprint([]byte("keelson data disk"), []byte(disk))
	return digits[:8] + "-" + digits[8:12] + "-8" // version 8 is for UUIDs of one's own making
}

func madeFor(uuid, disk string) bool { return strings.HasPrefix(uuid, uuidPrefix(disk)) }

func newUUID(disk string) string {
	var random [9]byte
	_, _ = rand.Read(random[:]) // it never fails
	digits := fmt.Sprintf("%x", random)
	return uuidPrefix(disk) + digits[:3] + "-8" + digits[3:6] + "-" + digits[6:]
}
