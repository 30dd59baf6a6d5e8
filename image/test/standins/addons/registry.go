//go:build e2e

package main

import (
	"encoding/json"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
)

// playRegistry serves the one image of an unpacked OCI archive under any name.
// The file at pace says how: "slow" never quite finishes, "frozen" sends
// nothing, and anything else is fast.
func playRegistry(address, layout, pace string) error {
	var index sdk.Object
	text, err := os.ReadFile(filepath.Join(layout, "index.json"))
	if err == nil {
		err = json.Unmarshal(text, &index)
	}
	if err != nil {
		return err
	}
	image := index.Objects("manifests")[0]
	serve(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		digest := path.Base(r.URL.Path)
		if path.Base(path.Dir(r.URL.Path)) == "manifests" {
			digest = image.String("digest")
			w.Header().Set("Content-Type", image.String("mediaType"))
		}
		blob, err := os.ReadFile(filepath.Join(layout, "blobs", strings.Replace(digest, ":", "/", 1)))
		if err != nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Docker-Content-Digest", digest)
		w.Header().Set("Content-Length", strconv.Itoa(len(blob)))
		if r.Method == http.MethodGet {
			trickle(w, blob, pace)
		}
	}))
	return nil
}

func trickle(w http.ResponseWriter, blob []byte, paceFile string) {
	// containerd counts what has arrived by the megabyte.
	const chunk = 1 << 20
	for large := len(blob) > chunk; large; time.Sleep(period) {
		text, _ := os.ReadFile(paceFile) // without it, fast
		if pace := strings.TrimSpace(string(text)); pace != "slow" && pace != "frozen" {
			break
		} else if pace == "slow" && len(blob) > chunk {
			if _, err := w.Write(blob[:chunk]); err != nil {
				return
			}
			blob = blob[chunk:]
		}
	}
	_, _ = w.Write(blob) // a client that has left asks again
}
