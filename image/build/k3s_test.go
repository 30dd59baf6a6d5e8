package build

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk/private/k3srelease"
)

func (r rig) bundlesK3s(t *testing.T) {
	const pause, program = "docker.io/rancher/mirrored-pause:3.6", "#!/bin/sh\n"
	release := k3srelease.Release{Arch: runtime.GOARCH}
	files := map[string]string{release.Program(): program, release.Images(): imageArchive(t, pause, "pause")}
	// The archive comes first, and the binary's name is a part of its name.
	files["sha256sum-"+release.Arch+".txt"] = fmt.Sprintf("%x  %s\n%x  %s\n",
		sha256.Sum256([]byte(files[release.Images()])), release.Images(), sha256.Sum256([]byte(program)), release.Program())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		version, name, _ := strings.Cut(request.URL.Path[1:], "/")
		if _, _ = fmt.Fprint(w, files[name]); version != "v1.34.3+k3s1" && name == release.Program() {
			_, _ = fmt.Fprint(w, "tampered")
		}
	}))
	defer server.Close()
	board := fmt.Sprintf("cluster.engine = 'k3s'\nbuild.kubernetes = '1.34.3'\nbuild.k3s.url = %q\n", server.URL)
	online := func(s site) error {
		options := s.options()
		options.Offline = false
		_, err := Image(t.Context(), s.cache, options, s.out())
		return err
	}
	if err := online(r.newSite(t, board+"build.k3s.version = 'v1.34.3+k3s2'", nil)); err == nil ||
		!strings.Contains(err.Error(), "has checksum") {
		t.Errorf("got %v, want the tampered binary refused", err)
	}

	s := r.newSite(t, board, nil)
	must(t, online(s))
	built := s.built(t) // offline, from the cache
	if built[k3srelease.Program] != program || built[k3srelease.ImageList] != pause+"\n" ||
		!strings.Contains(built[layoutPath+"/index.json"], pause) {
		t.Errorf("k3s or its images are missing: %q, %s", built[k3srelease.ImageList], built[layoutPath+"/index.json"])
	}
	wantFolder(t, built, "/usr/bin", "crictl", "k3s", "keelson")
	wantFolder(t, built, "/usr/libexec/keelson/plugins", "failover", "k3s", "local-storage", "manifests", "node")
}
