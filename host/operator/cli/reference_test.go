package cli

import (
	"testing"

	"keelson.dev/keelson/host/hosttest/helppage"
	"keelson.dev/keelson/sdk/private/settings/refpage"
)

func TestReferenceIsCurrent(t *testing.T) {
	refpage.Keep(t, "../../../docs/reference/keelson.md", "host/operator/cli", helppage.Markdown(App{}.rootCommand()))
}

func TestEveryCommandAndFlagIsDescribed(t *testing.T) {
	helppage.WantDescribed(t, App{}.rootCommand())
}
