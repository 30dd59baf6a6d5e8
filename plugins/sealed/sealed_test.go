package sealed

import (
	"context"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/luks"
	"keelson.dev/keelson/plugins/internal/luks/lukstest"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/plugintest"
)

const (
	rootMount = "1 0 253:0 / / ro - squashfs root ro\n"
	escrowed  = `{"type": "keelson-recovery", "keyslots": [], "key": "armor", "recipients": "age1fleet"}`
	byDefault = `{"type": "keelson-recovery", "keyslots": [], "key": "armor", "recipients": "ssh-ed25519 release"}`
	kept      = `{"type": "keelson-recovery", "keyslots": []}`
	strict    = `{"type": "systemd-tpm2", "keyslots": ["0"], "tpm2-pcrs": [7, 12]}`
	loose     = `{"type": "systemd-tpm2", "keyslots": ["0"], "tpm2-pcrs": []}`
	wiped     = `{"type": "systemd-tpm2", "keyslots": [], "tpm2-pcrs": []}`
)

// newDevice is encrypted if there are tokens.
func newDevice(t *testing.T, secureBoot bool, tokens ...string) *plugintest.Device {
	device := plugintest.New(t, New())
	device.Describe("")
	device.WriteFile("/proc/self/mountinfo", rootMount)
	device.WriteFile(secureBootVariable, "\x06\x00\x00\x00\x01")
	if secureBoot {
		device.WriteFile(signedBootFile, "keelson.slot=a\n")
		device.WriteFile("/sys/dev/block/253:0/dm/uuid", "KEELSON-VERITY-0123\n")
	}
	if len(tokens) > 0 {
		device.Programs.Handle("cryptsetup", lukstest.Cryptsetup(t, device))
		lukstest.Encrypt(t, device, lukstest.Key, tokens...)
		device.WriteFile("/proc/self/mountinfo", rootMount+lukstest.Mount)
	}
	return device
}

func TestTheStatusClaimsOnlyWhatIsInForce(t *testing.T) {
	const all = "verified-root,secure-boot,encryption"
	for name, c := range map[string]struct {
		secureBoot            bool
		tokens                []string
		fact, detail, warning string
	}{
		"a field device": {false, nil, "none", "no verified root, no Secure Boot, no encryption", ""},
		"all":            {true, []string{escrowed, strict, wiped}, all, "(sealed to the TPM and Secure Boot)", ""},
		"no boot key":    {false, []string{escrowed, loose}, "encryption", "but not a stolen box", ""},
		"a release key":  {true, []string{byDefault, loose}, all, "but not a stolen box", "recovery_recipients is set"},
		"no fleet key":   {true, []string{kept, loose}, all, "but not a stolen box", "only this device has"},
		"two seals":      {true, []string{escrowed, strict, loose}, all, "but not a stolen box", "the next boot"},
		"no seal":        {true, []string{escrowed, wiped}, all, "each boot asks for the recovery key", ""},
	} {
		t.Run(name, func(t *testing.T) {
			status := newDevice(t, c.secureBoot, c.tokens...).Check("protections")
			addontest.WantReady(t, status, c.warning)
			addontest.WantText(t, status.Outputs[sdk.OutputDetail], c.detail)
			if fact := status.Outputs["report.sealed_protections"]; fact != c.fact {
				t.Errorf("it reports %q, want %q", fact, c.fact)
			}
		})
	}
}

func TestSavingTheRecoveryKeyEndsTheWarning(t *testing.T) {
	device := newDevice(t, false, kept, loose)
	addontest.WantReady(t, device.Check("protections"), "keelson encryption recovery-key")
	printed := strings.TrimSpace(device.Run("encryption", "recovery-key"))
	if !lukstest.Opens(t, device, lukstest.Partition, printed) {
		t.Error("what it printed does not open the partition")
	}
	addontest.WantReady(t, device.Check("protections"), "")
	device.WriteFile(luks.ResetNoteFile, "the factory reset passed over /mnt")
	addontest.WantReady(t, device.Check("protections"), "passed over /mnt")
}

func TestSuspendingNeverTightensASeal(t *testing.T) {
	for token, want := range map[string]bool{strict: true, loose: false} {
		device, ran := newDevice(t, true, escrowed, token), false
		device.Programs.Handle(program, func(context.Context, sdk.Program) ([]byte, error) {
			ran = true
			return nil, nil
		})
		if device.Run("encryption", "suspend"); ran != want {
			t.Errorf("with %s, it added a seal: %t", token, ran)
		}
	}
}

func TestTheCommandsSayWhenThereIsNoEncryption(t *testing.T) {
	device := newDevice(t, true)
	addontest.WantError(t, device.TryRun("", "encryption", "recovery-key").Err, "is not encrypted")
	addontest.WantError(t, device.TryRun("", "encryption").Err, "usage")
}
