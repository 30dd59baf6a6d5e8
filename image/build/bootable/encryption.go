package bootable

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"

	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

var (
	//go:embed files/encryption
	encryption string
	//go:embed files/protections.sh
	protectionFunctions string
	//go:embed files/tpm.sh
	tpmFunctions string
)

// addEncryption adds what preinit opens the persistent partition with.
func addEncryption(files tree.Tree, base string, s board.Settings) error {
	p := s.Protections
	hasFleetKey := len(p.RecoveryRecipients) > 0
	// Only a root with no kernel lacks them.
	for _, program := range []string{"bin/age", "bin/systemd-cryptenroll", "bin/tpm2_pcrextend", "sbin/cryptsetup"} {
		if _, err := os.Lstat(filepath.Join(base, "usr", program)); err != nil && hasFleetKey {
			return fmt.Errorf("encryption needs %s; add age, cryptsetup-bin, dmsetup, systemd-cryptsetup and tpm2-tools "+
				"to build.os.packages", filepath.Base(program))
		}
	}
	recipients, err := recoveryRecipients(s)
	files["/usr/libexec/keelson/encryption"] = tree.Node{Mode: 0o755, Text: encryption}
	files.Text("/usr/libexec/keelson/protections.sh", protectionFunctions)
	files.Text("/usr/libexec/keelson/tpm.sh", tpmFunctions)
	// The board's checks have let no quote through.
	files.Text("/usr/share/keelson/protections",
		fmt.Sprintf("required='%s'\nencrypt=%t\nrecipients='%s'\nhas_fleet_key=%t\n",
			strings.Join(p.Require, " "), p.Encrypt, strings.Join(recipients, ","), hasFleetKey))
	return err
}

// recoveryRecipients falls back on the release keys, so that data is not lost with the TPM of a board that has never
// thought of encryption. age takes an Ed25519 key in SSH's form.
func recoveryRecipients(s board.Settings) (recipients []string, _ error) {
	if named := s.Protections.RecoveryRecipients; len(named) > 0 {
		return named, nil
	}
	for _, file := range s.Keys {
		key, err := artifact.ReadPublicKey(file)
		if err != nil {
			return nil, err
		}
		converted, err := ssh.NewPublicKey(key)
		if err != nil {
			return nil, err
		}
		recipients = append(recipients, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(converted))))
	}
	return recipients, nil
}
