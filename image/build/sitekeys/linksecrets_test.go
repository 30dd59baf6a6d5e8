package sitekeys_test

import (
	"testing"

	"keelson.dev/keelson/image/build/sitekeys"
	"keelson.dev/keelson/image/internal/tree"
)

func TestALinksSecretsStayOutOfTheImage(t *testing.T) {
	for text, refused := range map[string]bool{
		"[plugins.network.wifi.wlan0]\nssid = 'a'\npassword = 'hunter22'": true,
		"plugins.network.mobile = {apn = 'a', pin = '1234'}":              true,
		"plugins.network.mobile.password = 'hunter22'":                    true,
		"[plugins.network.wifi.wlan0]\nssid = 'a'":                        false,
	} {
		if err := sitekeys.Refuse(tree.Tree{"/etc/keelson/config.toml": {Mode: 0o600, Text: text}}); (err != nil) != refused {
			t.Errorf("%s\ngave %v", text, err)
		}
	}
}
