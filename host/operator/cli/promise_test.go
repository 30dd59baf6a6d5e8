package cli

import (
	"slices"
	"testing"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/hosttest/promise"
	"keelson.dev/keelson/host/operator/boots"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/sdk/upgrade"
)

func TestPromisedCommands(t *testing.T) {
	promise.Keep(t, "testdata/promised-commands.txt", promise.Commands(App{}.rootCommand()))
}

func TestPromisedJSON(t *testing.T) {
	promise.Keep(t, "testdata/promised-json.txt", slices.Concat(
		promise.JSON[report.Device]("status"),
		promise.JSON[[]report.Plugin]("plugins"),
		promise.JSON[graphDocument]("graph"),
		promise.JSON[[]boots.Boot]("boots"),
		promise.JSON[[]control.Difference]("diff"),
		promise.JSON[[]config.Value]("config show"),
		promise.JSON[upgrade.Status]("upgrade"),
	))
}
