package sitekeys

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/image/internal/tree"
)

func TestNoImageCarriesWhatOpensABackup(t *testing.T) {
	const board = "/etc/keelson/config.toml"
	for table, want := range map[string]string{
		"password = 'hunter2'":                        board + " contains the backup plugin's password",
		"s3.secret_access_key = 'hunter2'":            board + " contains the backup plugin's secret_access_key",
		"sftp = { private_key = 'hunter2' }":          board + " contains the backup plugin's private_key",
		"password_file = '/etc/secret'":               "/etc/secret contains the backup plugin's password",
		"password_file = '/var/lib/keelson/password'": "<nil>",
		"repository = 'disk:BACKUP'":                  "<nil>",
	} {
		got := fmt.Sprint(Refuse(tree.Tree{
			board:         {Mode: 0o644, Text: "[plugins.backup]\n" + table},
			"/etc/secret": {Mode: 0o600, Text: "hunter2"},
		}))
		if !strings.HasPrefix(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %q, want %q", table, got, want)
		}
	}
}
