package sitekeys_test

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/sitekeys"
	"keelson.dev/keelson/image/internal/tree"
)

func TestAFleetsCredentialsStayOutOfTheImage(t *testing.T) {
	for text, want := range map[string]string{
		"[plugins.channel]\npassword = 'hunter22'":     "the channel plugin's password",
		"plugins.report.password = 'hunter22'":         "the report plugin's password",
		"plugins.tunnel = {private_key = 'hunter22'}":  "the tunnel plugin's private_key",
		"[plugins.channel]\nusername = 'every device'": "<nil>",
	} {
		got := fmt.Sprint(sitekeys.Refuse(tree.Tree{"/etc/keelson/config.toml": {Mode: 0o600, Text: text}}))
		if !strings.Contains(got, want) || strings.Contains(got, "hunter22") {
			t.Errorf("%s\ngave %q, want %q", text, got, want)
		}
	}
}
