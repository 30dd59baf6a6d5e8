package sitekeys

import (
	"fmt"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/tomlfile"
)

// refuseLinkSecrets finds the password of a Wi-Fi or mobile network in a config file.
func refuseLinkSecrets(dest string, content []byte) error {
	file, err := tomlfile.Parse("", content)
	if err != nil {
		return nil // no device reads it as config
	}
	network := sdk.Object(file.Table).Object("plugins", "network")
	links := []sdk.Object{network.Object("mobile")}
	for name := range network.Object("wifi") {
		links = append(links, network.Object("wifi", name))
	}
	for _, link := range links {
		if link.Get("password") != nil || link.Get("pin") != nil {
			return fmt.Errorf("%s contains a password or PIN in [plugins.network], which anyone with the image could read; "+
				"move that key to the device's own drop-in, in /var/lib/keelson/config.d", dest)
		}
	}
	return nil
}
