//go:build e2e

package e2e

import (
	"bytes"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"keelson.dev/keelson/image/test/scenario"
)

const (
	// dataMarker is in no program and no script, so only a device's own writes put it on a disk.
	dataMarker   = "customer-4711"
	writeMarker  = `mark() { printf 'customer-%s' 4711 >"$1"; sync; }` + "\n"
	writeMarkers = writeMarker + "keelson wait disks >/dev/null; mark /var/marker; mark /var/lib/disks/bulk/marker"

	withDataDisk = "[plugins.disks.data.bulk]\nuse = 'none'\n"
	protections  = "keelson wait protections >/dev/null; keelson status || :"
	readMarkers  = "keelson wait disks >/dev/null; cat /var/marker /var/lib/disks/bulk/marker"
	// dataPartition sets $at to where the fourth partition of the disk $1 starts.
	dataPartition = `at=$(($(sfdisk -d "$1" | sed -n 's/^.*4 : start= *\([0-9]*\).*/\1/p') * 512))` + "\n"
)

// nameFleetKey makes fleet.key, and adds the table [build.protections], with more lines, to the board.
func (w workshop) nameFleetKey(t *testing.T, more string) {
	w.shell(t, `age-keygen -o fleet.key
		printf '[build.protections]\nrecovery_recipients = ["%s"]\n%s\n' "$(age-keygen -y fleet.key)" "$1" >>board.toml`,
		more)
}

// header copies the LUKS2 header of a disk's persistent partition to a file.
func (w workshop) header(t *testing.T, disk, file string) string {
	w.shell(t, dataPartition+`dd if="$1" of="$2" bs=1M skip=$((at >> 20)) count=5`, disk, file)
	return file
}

// recoveryKey reads it as the manual says to, and checks that it opens the volume.
func (w workshop) recoveryKey(t *testing.T, volume string) string {
	t.Helper()
	return w.shell(t, `cryptsetup token export --token-id 0 "$1" | jq -r .key | age -d -i fleet.key >recovery.key
		cryptsetup open --test-passphrase --disable-external-tokens --key-file recovery.key "$1"; cat recovery.key`, volume)
}

// wantSealed fails if a disk has a marker, the recovery key or the key of the volume in the clear.
func (w workshop) wantSealed(t *testing.T, disk, volume string, markers ...string) {
	t.Helper()
	recovery := w.recoveryKey(t, volume)
	w.shell(t, `rm -f volume.key
		cryptsetup luksDump -q --dump-volume-key --volume-key-file volume.key --key-file recovery.key "$1"`, volume)
	key, err := os.ReadFile(w.path("volume.key"))
	scenario.Must(t, err)
	for _, secret := range append(markers, recovery, string(key[:32]), string(key[32:])) {
		if w.contains(t, disk, secret) {
			t.Errorf("%s has %q in the clear", disk, secret)
		}
	}
	if !w.contains(t, disk, "keelson-recovery") {
		t.Errorf("the search of %s misses what is in the clear", disk)
	}
}

func (w workshop) contains(t *testing.T, name, text string) bool {
	file, err := os.Open(w.path(name))
	scenario.Must(t, err)
	defer func() { _ = file.Close() }()
	const step = 1 << 20
	window := make([]byte, step+len(text))
	for offset := int64(0); ; offset += step {
		n, err := file.ReadAt(window, offset)
		if bytes.Contains(window[:n], []byte(text)) {
			return true
		} else if err == io.EOF {
			return false
		}
		scenario.Must(t, err)
	}
}

// wantRefusal boots until the console gives a reason, and checks that the persistent partition is as it was.
func (b *box) wantRefusal(t *testing.T, reason string) *poweredBox {
	t.Helper()
	const digest = dataPartition + `dd if="$1" bs=1M skip=$((at >> 20)) count=192 status=none | cksum`
	before := b.w.shell(t, digest, b.disk)
	on := b.powerOn(t)
	if said := on.await(t, reason+"|systemd\\[1\\]|INIT: "); !strings.Contains(said, "keelson-preinit") ||
		b.w.shell(t, digest, b.disk) != before {
		t.Fatalf("the box went on, or changed the partition:\n%s", said)
	}
	return on
}

func TestSealedData(t *testing.T) {
	w := newSealedWorkshop(t, signedBoard+noKubernetes+withDataDisk)
	w.nameFleetKey(t, `require = ["verified-root", "encryption"]`)
	w.build(t, "board.img", "--boot-key", "boot.key")
	w.shell(t, dataPartition+`printf %s-seed "$2" >seed; debugfs -w -R 'write seed seed' "$1?offset=$at"
		truncate -s +512M "$1"; truncate -s 128M bulk.img`, "board.img", dataMarker)
	b := w.newBox(t, "board.img")
	secure := b.variables
	b.disks = []string{"bulk.img"}

	t.Log("With no TPM, a board that demands encryption does not start, and stays new.")
	b.tpm, b.variables = "", w.noKeys(t)
	b.wantRefusal(t, "demands encryption, but there is no TPM").cut()

	t.Log("The power fails once the old filesystem is gone, and Secure Boot is not yet on.")
	b.tpm = "tpm"
	on := b.powerOn(t)
	on.await(t, "encrypting /dev/vda4")
	w.shell(t, dataPartition+`timeout 300 sh -c 'until blkid -p -O $1 $0 | grep -q crypto_LUKS; do :; done' "$1" $at`,
		b.disk)
	on.cut()
	on = b.powerOn(t)
	on.await(t, "encrypting /dev/vda4")
	on.want(t, protections, `verified root, no Secure Boot, encryption \(sealed to the TPM: protects a disk`)
	on.run(t, writeMarkers)
	on.want(t, "cat /persistent/seed", dataMarker+"-seed")
	on.shutDown(t)

	t.Log("Secure Boot is turned on, and the key is sealed to it. Not even root can then have it unsealed.")
	b.variables = secure
	on = b.powerOn(t)
	on.want(t, protections, `verified root, Secure Boot, encryption \(sealed to the TPM and Secure Boot\)`)
	on.want(t, "cryptsetup open --test-passphrase --token-only /dev/vda4 || echo refused", "refused")
	on.want(t, readMarkers, dataMarker+dataMarker)
	key := w.recoveryKey(t, w.header(t, b.disk, "header"))
	if strings.Contains(on.run(t, "journalctl -q | grep -o '[0-9-]\\{55\\}' || :")+w.shell(t, "cat console.log"), key) {
		t.Error("the recovery key is in a log")
	}
	on.shutDown(t)
	w.wantSealed(t, b.disk, "header", dataMarker)
	w.wantSealed(t, "bulk.img", "bulk.img", dataMarker)

	t.Log("Turning Secure Boot off gets nothing.")
	b.variables = w.noKeys(t)
	b.wantRefusal(t, "cannot unlock /dev/vda4, because Secure Boot is off").cut()
}

func TestSealedRecovery(t *testing.T) {
	w := newSealedWorkshop(t, signedBoard+noKubernetes)
	w.nameFleetKey(t, "")
	w.build(t, "board.img", "--boot-key", "boot.key")
	b := w.newBox(t, "board.img")
	on := b.powerOn(t)
	on.run(t, writeMarker+"mark /var/marker")
	on.cut()

	t.Log("Another machine's TPM gets nothing, until the recovery key is typed.")
	b.tpm = "other-tpm"
	on = b.wantRefusal(t, "because the TPM refuses")
	w.write(t, "shown", regexp.MustCompile(`(?s)-----BEGIN.*FILE-----`).FindString(on.await(t, "Recovery key: ")))
	key := w.shell(t, "age -d -i fleet.key shown")
	on.press(t, strings.Repeat("7", 48)+"\r")
	on.await(t, "(?s)not this device's recovery key.*Recovery key: ")
	on.press(t, strings.ReplaceAll(key, "-", " ")+"\r")
	if said := on.await(t, "unlocked, and sealed in this TPM"); strings.Contains(said, key[:6]) {
		t.Errorf("the console shows what was typed:\n%s", said)
	}
	on.want(t, "cat /var/marker", dataMarker)
	on.want(t, protections, `Secure Boot, encryption \(sealed to the TPM and Secure Boot\)`)

	t.Log("After a suspension, the firmware's keys may change.")
	on.want(t, "keelson encryption suspend", "The next boot unlocks")
	on.cut()
	b.variables = w.noKeys(t)
	b.powerOn(t).await(t, `keelson-data: (clean|recovering)`)
}

// The board has only a release key. The reset is the engine's, which need not be ready for it.
func TestSealedByDefaultAndResetUnderOpenRC(t *testing.T) {
	w := newSealedWorkshop(t, "[plugins.manifests]\nenabled = false\n"+withDataDisk)
	w.build(t, "board.img", "--init", "openrc")
	w.shell(t, "truncate -s +2G board.img; truncate -s 128M bulk.img; cp release.key fleet.key")
	b := &box{w: w, disk: "board.img", disks: []string{"bulk.img"}, variables: w.noKeys(t), tpm: "tpm", memory: "2G"}
	on := b.powerOn(t)
	id := on.run(t, writeMarkers+"; mark /persistent/undeclared; cat /etc/machine-id")
	on.want(t, protections, `encryption \(sealed to the TPM: protects a disk`)
	old := w.recoveryKey(t, w.header(t, b.disk, "header"))
	on.want(t, "keelson encryption recovery-key", "^"+old+"$")
	on.run(t, "keelson reset --yes --factory --force")
	on.awaitOff(t)
	w.wantSealed(t, b.disk, "header", dataMarker)
	w.wantSealed(t, "bulk.img", "bulk.img", dataMarker)

	t.Log("The next boot unlocks, erases, and destroys the keys.")
	b.powerOn(t).awaitOff(t)
	for _, volume := range []string{w.header(t, b.disk, "header"), "bulk.img"} {
		if n := w.shell(t, `cryptsetup luksDump --dump-json-metadata "$1" | jq '.keyslots | length'`, volume); n != "0" {
			t.Errorf("%s still has %s keys", volume, n)
		}
	}
	b.powerOn(t).want(t, "keelson wait disks >/dev/null; test ! -e /persistent/undeclared; cat /etc/machine-id", id)
	if now := w.recoveryKey(t, w.header(t, b.disk, "header")); now == old || now != w.recoveryKey(t, "bulk.img") {
		t.Error("the partition and the data disk do not share a new recovery key")
	}
}
