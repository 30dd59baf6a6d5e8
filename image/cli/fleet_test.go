package cli

import (
	"testing"

	"keelson.dev/keelson/host/hosttest/promise"
	"keelson.dev/keelson/image/fleet"
)

func TestPromisedFleetJSON(t *testing.T) {
	promise.Keep(t, "testdata/promised-json.txt", promise.JSON[fleet.Status]("fleet status"))
}
