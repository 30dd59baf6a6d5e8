//go:build e2e

package scenario

import (
	"context"
	"os"
	"testing"
	"time"
)

// imagesVariable is set by `make e2e IMAGES=DIR`.
const imagesVariable = "KEELSON_TEST_IMAGES"

// RealImages returns the folder of the add-ons' real container images.
func RealImages(t *testing.T) string {
	t.Helper()
	Soak(t)
	dir := os.Getenv(imagesVariable)
	if dir == "" {
		t.Fatal("this scenario needs the real images: run `sudo make e2e RUN=Real IMAGES=DIR`; " +
			"docs/tested.md says how to fill DIR")
	}
	return dir
}

// Patiently is [Eventually] for a lab with an emulated node, which is slow and already busy.
func Patiently(t *testing.T, what string, check func(ctx context.Context) error) {
	t.Helper()
	repeat(t, what, 10*Limit, 3*time.Second, check)
}
