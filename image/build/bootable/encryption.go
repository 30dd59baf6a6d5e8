package bootable

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/internal/tree"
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
func addEncryption(files tree.Tree, base string, p board.Protections) error {
	// Only a root with no kernel lacks them.
	for _, program := range []string{"age", "systemd-cryptenroll", "tpm2_pcrextend", "../sbin/cryptsetup"} {
		if _, err := os.Lstat(filepath.Join(base, "usr/bin", program)); err != nil && len(p.RecoveryRecipients) > 0 {
			return fmt.Errorf("encryption needs %s; add age, cryptsetup-bin, dmsetup, systemd-cryptsetup and tpm2-tools "+
				"to build.os.packages", filepath.Base(program))
		}
	}
	files["/usr/libexec/keelson/encryption"] = tree.Node{Mode: 0o755, Text: encryption}
	files.Text("/usr/libexec/keelson/protections.sh", protectionFunctions)
	files.Text("/usr/libexec/keelson/tpm.sh", tpmFunctions)
	// The board's checks have let no quote through.
	files.Text("/usr/share/keelson/protections", fmt.Sprintf("required='%s'\nrecipients='%s'\nencrypt=%t\n",
		strings.Join(p.Require, " "), strings.Join(p.RecoveryRecipients, " "), p.Encrypt))
	return nil
}
