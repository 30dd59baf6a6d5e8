package sitekeys

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/tomlfile"
)

// refuseBackupSecrets finds what opens a site's backups in one config file, or in a file of the image that it names.
func refuseBackupSecrets(files tree.Tree, dest string, content []byte) error {
	if !strings.EqualFold(path.Ext(dest), ".toml") {
		return nil
	}
	file, err := tomlfile.Parse("", content)
	if err != nil {
		return nil // it is no config
	}
	backup := sdk.Object(file.Table).Object("plugins", "backup")
	var found []error
	for _, secret := range []struct {
		table sdk.Object
		key   string
	}{{backup, "password"}, {backup.Object("s3"), "secret_access_key"}, {backup.Object("sftp"), "private_key"}} {
		holder := path.Clean(secret.table.String(secret.key + "_file"))
		if secret.table.String(secret.key) != "" {
			holder = dest
		}
		if node, inImage := files[holder]; inImage && node.Mode.IsRegular() {
			found = append(found, fmt.Errorf("%s contains the backup plugin's %s, which every device with this image "+
				"would get; take it out, and put it in each device's own drop-in", holder, secret.key))
		}
	}
	return errors.Join(found...)
}
