package disks

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/factoryreset"
	"keelson.dev/keelson/plugins/internal/luks"
	"keelson.dev/keelson/plugins/internal/luks/lukstest"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon/addontest"
)

const (
	otherKey = "999999-888888-777777-666666-555555-444444-333333-222222"
	mapped   = "mapper/keelson-disk-sdzb"
)

// encryptedBox has real LUKS2 headers. The device mapper is played: the unlocked sdzb is a file of its own.
type encryptedBox struct {
	*box
	cipher string
	// cutAt counts down the commands that change something, and the power fails after the last.
	cutAt int
}

func newEncryptedBox(t *testing.T) *encryptedBox {
	b := &encryptedBox{box: newBox(t), cipher: cipher}
	b.Programs.Handle("cryptsetup", b.cryptsetup)
	b.Programs.Handle("dmsetup", func(context.Context, sdk.Program) ([]byte, error) {
		return fmt.Appendf(nil, "0 73728 crypt %s :64:logon:cryptsetup:1-d0 0 8:0 8192\n", b.cipher), nil
	})
	b.plug("sdzb", size)
	b.WriteFile("/dev/"+mapped, "")
	b.must(os.Truncate(b.Path("/dev/"+mapped), size-headerSize))
	b.numbers[path.Base(mapped)] = "253:98"
	b.Describe(anyDisk)
	return b
}

// install gives the device a new persistent partition.
func (b *encryptedBox) install(key string) {
	lukstest.Encrypt(b.t, b.Device, key, fmt.Sprintf(`{"type":"keelson-recovery","keyslots":[],"key":"of %s"}`, key[:1]))
	b.bootMounts = lukstest.Mount
	b.loseRecords()
	b.restart()
}

func (b *encryptedBox) restart() {
	b.unmap()
	b.reboot()
}

func (b *encryptedBox) unmap() {
	for _, file := range []string{"/sys/block/dm-98", "/sys/dev/block/253:98", "/sys/block/sdzb/holders"} {
		b.must(os.RemoveAll(b.Path(file)))
	}
}

func (b *encryptedBox) cryptsetup(ctx context.Context, program sdk.Program) (output []byte, err error) {
	actual, args := lukstest.Cryptsetup(b.t, b.Device), program.Args
	switch {
	case args[0] == "luksDump" || slices.Contains(args, "--test-passphrase"):
		return actual(ctx, program)
	case args[0] == "close":
		b.unmap()
	case args[0] == "open":
		program.Args = append(slices.Clone(args[:len(args)-1]), "--test-passphrase")
		if _, err = actual(ctx, program); err == nil {
			b.mapDisk(args[len(args)-1])
		}
	default:
		output, err = actual(ctx, program)
	}
	if b.cutAt--; b.cutAt == 0 {
		return nil, errors.New("the power failed")
	}
	return output, err
}

func (b *encryptedBox) mapDisk(name string) {
	const dir = "/sys/block/dm-98"
	for file, value := range map[string]string{
		"dev": "253:98", "size": "73728", "ro": "0", "queue/rotational": "0", "dm/name": name, "dm/uuid": "CRYPT-LUKS2-1",
	} {
		b.WriteFile(dir+"/"+file, value+"\n")
	}
	b.link("/sys/dev/block/253:98", "../../block/dm-98")
	b.link(dir+"/slaves/sdzb", b.Path("/sys/block/sdzb"))
	b.link("/sys/block/sdzb/holders/dm-98", b.Path(dir))
}

func (b *encryptedBox) wantUnlocked(key string) {
	b.t.Helper()
	b.wantMounted("bulk", path.Base(mapped))
	header, err := luks.At(b.Host(), "sdzb").Header(b.t.Context())
	b.must(err)
	if !lukstest.Opens(b.t, b.Device, "/dev/sdzb", key) || header.Escrow().Key != "of "+key[:1] {
		b.t.Errorf("the disk lacks the device's key, or the fleet's copy of it: %+v", header)
	}
}

func TestAnEncryptedDevicesDiskIsEncryptedWhereverThePowerFails(t *testing.T) {
	for cut := range 6 {
		t.Run(fmt.Sprint(cut), func(t *testing.T) {
			b := newEncryptedBox(t)
			b.install(lukstest.Key)
			if b.cutAt = cut; cut > 0 {
				addontest.WantError(t, b.TryApply("disk-bulk"), "the power failed")
				b.restart()
			}
			b.wantUnlocked(lukstest.Key)
			defer b.untouched("sdzb")()
			b.restart()
			b.wantUnlocked(lukstest.Key)
			addontest.WantText(t, b.Run("disks"), "data disk bulk")
		})
	}
}

func TestAnotherInstallationsDiskWaitsForItsKey(t *testing.T) {
	b := newEncryptedBox(t)
	b.install(lukstest.Key)
	b.wantUnlocked(lukstest.Key)
	made, unchanged := b.uuid("sdzb"), b.untouched("sdzb")
	b.install(otherKey)
	addontest.WantWait(t, b.settle("bulk"), `"keelson disks unlock bulk"`)
	addontest.WantError(t, b.TryRun(otherKey, "disks", "unlock", "bulk").Err, "is not the recovery key")
	addontest.WantError(t, b.TryRun("1234", "disks", "unlock", "bulk").Err, "has 48 digits")
	addontest.WantError(t, b.TryRun(lukstest.Key, "disks", "unlock", "fast").Err, `the data disk "fast"`)
	unchanged()
	b.must(b.TryRun("\ufeff "+strings.ReplaceAll(lukstest.Key, "-", " ")+"\r\n", "disks", "unlock", "bulk").Err)
	b.wantUnlocked(otherKey)
	if b.uuid("sdzb") != made || lukstest.Opens(t, b.Device, "/dev/sdzb", lukstest.Key) {
		t.Error("it was formatted again, or the old key still opens it")
	}
}

func TestAFactoryResetDestroysEveryKeyAndTheDiskIsUsedAgain(t *testing.T) {
	b := newEncryptedBox(t)
	b.install(lukstest.Key)
	b.wantUnlocked(lukstest.Key)
	b.loseRecords()
	b.must(factoryreset.DestroyKeys(t.Context(), b.Host(), ""))
	for _, volume := range []string{lukstest.Partition, "/dev/sdzb"} {
		if lukstest.Opens(t, b.Device, volume, lukstest.Key) {
			t.Errorf("the recovery key still opens %s", volume)
		}
	}
	unchanged := b.untouched("sdzb")
	b.wantMounted("bulk", path.Base(mapped)) // until the reboot
	unchanged()
	b.install(otherKey)
	b.wantUnlocked(otherKey)
}

func TestAPlainDiskOnAnEncryptedDeviceIsNeverPassedOffAsEncrypted(t *testing.T) {
	b := newEncryptedBox(t)
	b.wantMounted("bulk", "sdzb")
	b.install(lukstest.Key)
	addontest.WantReady(t, b.settle("bulk"), "is not encrypted")
	b.WriteFile("/usr/share/keelson/protections", "required='secure-boot encryption'\n")
	b.restart()
	waiting := b.settle("bulk")
	addontest.WantWait(t, waiting, "as the board demands")
	b.Describe(anyDisk + b.offered(waiting.Message))
	b.wantUnlocked(lukstest.Key)
}

func TestAnEncryptedDiskThatIsTamperedWithOrGoneIsNotMounted(t *testing.T) {
	b := newEncryptedBox(t)
	b.install(lukstest.Key)
	b.cipher = "cipher_null-ecb"
	addontest.WantError(t, b.TryApply("disk-bulk"), "tampered with")
	b.cipher = cipher
	b.wantUnlocked(lukstest.Key)
	b.unplug("sdzb")
	addontest.WantWait(t, b.settle("bulk"), "which is missing")
}
