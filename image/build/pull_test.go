package build

import (
	"io"
	"log"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func (r rig) pullsForABuild(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag, err := name.NewTag(server.Listener.Addr().String() + "/app:1")
	must(t, err)
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
	})
	must(t, err)
	must(t, remote.Write(tag, image))

	s := r.newSite(t, "[build]\naddons.app = 'app'\nimages.archives = ['images']\n", map[string]string{
		"app/pod.yaml": strings.ReplaceAll(appPod, appImage, tag.String()),
	})
	online := s.options()
	online.Offline = false
	must(t, Pull(t.Context(), s.cache, online, s.dir+"/images"))
	server.Close()
	if index := s.built(t)[layoutPath+"/index.json"]; !strings.Contains(index, tag.String()) {
		t.Errorf("the image carries %s", index)
	}
}
