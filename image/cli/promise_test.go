package cli

import (
	"testing"

	"keelson.dev/keelson/host/hosttest/promise"
)

func TestPromisedCommands(t *testing.T) {
	promise.Keep(t, "testdata/promised-commands.txt", promise.Commands(rootCommand()))
}
