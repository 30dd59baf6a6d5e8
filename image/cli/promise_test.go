package cli

import (
	"testing"

	"keelson.dev/keelson/host/promise"
)

func TestPromisedCommands(t *testing.T) {
	promise.Keep(t, "../../promises/keelson-image.txt", promise.Commands(rootCommand()))
}
