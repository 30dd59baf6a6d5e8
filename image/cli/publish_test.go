package cli

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/image/fleet"
	"keelson.dev/keelson/image/publish"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

func TestPublish(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv(fleet.Variable, "")
	w := workshop{t}
	w.tool("key release", "Wrote")
	w.tool("key other", "Wrote")
	key, keyErr := artifact.ReadPrivateKey("release.key")
	out, err := os.Create("2.0.keelson")
	w.must(errors.Join(keyErr, err))
	w.must(errors.Join(artifact.Recipe{
		Release: upgrade.Release{Board: "box", Arch: "arm64", Version: "2.0"},
		Root:    strings.NewReader("root"), Keys: []ed25519.PrivateKey{key},
	}.Write(out), out.Close()))
	web := httptest.NewServer(http.FileServer(http.Dir("www")))
	defer web.Close()

	const to = " --to www --key release.key"
	for _, step := range [][2]string{
		{"halt 2.0" + to, "www has no channel stable"},
		{"add 2.0.keelson --to " + web.URL + " --key release.key", "publish to the folder that it serves"},
		{"add 2.0.keelson --to s3://bucket --key release.key", "--to must be"},
		{"add 2.0.keelson --channel ../up" + to, "cannot name a channel"},
		{"add 2.0.keelson --expire-days 0" + to, "must be from 1"},
		{"add 2.0.keelson --label ring=first --percent=" + to, "--percent is empty"},
		{"add 2.0.keelson --label= --percent 50" + to, "--label is empty"},
		{"add 2.0.keelson --site berlin,hamburg" + to, "the site berlin; the site hamburg"},
		{"widen 2.0" + to, "[percent label site] is required"},
		{"widen 2.0 --percent 10" + to, "give --prometheus URL, or --force"},
		{"widen 2.0 --percent 10 --prometheus " + web.URL + to, "cannot tell how box 2.0 for arm64 does"},
		{"widen 2.0 --percent 10 --label ring=first --force" + to, "10% of sites with ring=first"},
		{"halt 2.0" + to, "halted (was"},
		{"resume 2.0 --force" + to, "arm64  the site berlin"},
		{"refresh --expire-days 7" + to, "The channel stable expires on"},
		{"show --to " + web.URL + " --key other.pub", "no trusted key"},
		{"show --to " + web.URL + " --key release.pub --site berlin", "berlin is in every cohort of"},
	} {
		w.tool("publish "+step[0], step[1])
	}
	var listing publish.Listing
	w.must(json.Unmarshal([]byte(w.tool("publish show --json --to www", "")), &listing))
	if days := listing.Expires.Sub(listing.Signed).Hours() / 24; days != 7 || len(listing.Versions) != 1 {
		t.Fatalf("got %+v", listing)
	}
	_, err = os.Stat(listing.Versions[0].URL)
	w.must(err)
	if left := w.tool("publish remove 2.0"+to, "GOES TO"); strings.Contains(left, "2.0") {
		t.Errorf("got %s", left)
	}
}
