package programs

import (
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"runtime"
	"testing"

	"keelson.dev/keelson/image/internal/tree"
)

func TestHelmIsTakenOutOfItsRelease(t *testing.T) {
	const file = "helm-v" + helmVersion + "-linux-" + runtime.GOARCH + ".tar.gz"
	release := tree.Tree{}
	release.Text("/linux-"+runtime.GOARCH+"/LICENSE", "terms")
	release.Text("/linux-"+runtime.GOARCH+"/helm", "the program")
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	if err := errors.Join(release.WriteTar(zipper), zipper.Close()); err != nil {
		t.Fatal(err)
	}
	store := newStore(t, Options{}, map[string]string{
		"/kubernetes/" + file:                packed.String(),
		"/kubernetes/" + file + ".sha256sum": sum(packed.String()) + "  " + file + "\n",
	})
	path, err := store.downloadHelm(t.Context(), store.releases.kubernetes)
	if got, _ := os.ReadFile(path); err != nil || string(got) != "the program" {
		t.Errorf("got %q, %v", got, err)
	}
}
