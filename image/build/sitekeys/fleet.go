package sitekeys

import (
	"errors"
	"fmt"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/tomlfile"
)

// refuseFleetSecrets finds, in a config file, what lets a device into the fleet's servers.
func refuseFleetSecrets(dest string, content []byte) error {
	file, err := tomlfile.Parse("", content)
	if err != nil {
		return nil // no device reads it as config
	}
	var found []error
	for _, secret := range [][2]string{{"channel", "password"}, {"report", "password"}, {"tunnel", "private_key"}} {
		if plugin, key := secret[0], secret[1]; sdk.Object(file.Table).String("plugins", plugin, key) != "" {
			found = append(found, fmt.Errorf("%s contains the %s plugin's %s, which anyone with the image could read; "+
				"move that key to the device's own drop-in, in /var/lib/keelson/config.d", dest, plugin, key))
		}
	}
	return errors.Join(found...)
}
