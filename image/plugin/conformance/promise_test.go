package conformance

import (
	"testing"

	"keelson.dev/keelson/host/hosttest/promise"
)

func TestPromisedJSON(t *testing.T) {
	promise.Keep(t, "testdata/promised-json.txt", promise.JSON[Report]("plugin check"))
}
