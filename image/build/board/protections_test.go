package board

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
)

func TestProtectionsThatCannotHoldAreRefused(t *testing.T) {
	key, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	file, named := filepath.Join(t.TempDir(), "board.toml"), "recovery_recipients = ['"+key.Recipient().String()+"']\n"
	for table, refusal := range map[string]string{
		named + "require = ['encryption']":                  "",
		named + "require = ['encryption']\nencrypt = false": "remove one of them",
		"require = ['encryption']":                          "needs recovery_recipients",
		"require = ['secure-boot']":                         "needs build.os.boot_certificate",
		"require = ['secureboot']":                          `"secure-boot"`,
		"recovery_recipients = ['" + key.String() + "']":    "is a secret key",
		`recovery_recipients = ["age1'; reboot; '"]`:        "must be a public key",
	} {
		if err := os.WriteFile(file, []byte("[build.protections]\n"+table+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
		_, err := Load(file, Overrides{})
		if (err == nil) != (refusal == "") ||
			(err != nil && (!strings.Contains(err.Error(), refusal) || strings.Contains(err.Error(), key.String()))) {
			t.Errorf("%s: got %v, want %q", table, err, refusal)
		}
	}
}
