package manifests_test

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"keelson.dev/keelson/plugins/internal/appcall"
)

func TestOnlyTheProgramThatAskedFinishesItsInstall(t *testing.T) {
	d := newTill(t, "")
	bundle := d.bundle("1.1", shopFiles("two", ""), strings.Repeat("layer", 100_000))
	var mended atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "shop.app", time.Time{}, breakingReader{bytes.NewReader(bundle), &mended})
	}))
	t.Cleanup(server.Close)
	ask := func(version string) (string, error) {
		request := appcall.Request{URL: server.URL, Name: "shop", Version: version, By: "channel"}
		result := d.TryRun(d.asJSON(request), "app", appcall.InstallCall)
		return result.Stdout, result.Err
	}

	answer, err := ask("1.2")
	d.must(err)
	d.wantText(answer, `{"refused":"the file contains shop 1.1, not shop 1.2"}`)

	_, err = ask("1.1")
	d.wantText(err, "broke off")
	mended.Store(true)
	d.Converge("app-installer")
	d.sync()
	d.wantWord("one")
	d.wantText(d.Run("app", "list", "--json"), `"by":"channel"`)

	for _, want := range []string{"{}", `{"passed":"shop 1.1 is installed already"}`} {
		answer, err = ask("1.1")
		d.must(err)
		d.wantText(answer, want)
		d.sync()
	}
	d.wantWord("two")
}
