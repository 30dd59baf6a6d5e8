package publish

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/private/download"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// device follows a channel with the code that the plugin uses.
type device struct {
	*testing.T
	client channel.Client
	last   channel.Copy
	// answers has the status of each answer since the last poll began.
	answers []int
}

func newDevice(t *testing.T, address, password string) *device {
	location, err := channel.ParseLocation(address)
	must(t, err)
	d := &device{T: t}
	d.client = channel.Client{
		Location: location, Name: "stable", Keys: public(1), Transport: location.Login(username, password).Transport(d),
	}
	return d
}

func (d *device) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil {
		d.answers = append(d.answers, response.StatusCode)
	}
	return response, err
}

// wantOffered returns the release's offer, if there is one.
func (d *device) wantOffered(want string) (next channel.Offer) {
	d.Helper()
	d.answers = nil
	found, latest, err := d.client.Poll(d.Context(), d.last)
	must(d.T, errors.Join(err, found.CheckFresh(time.Now(), 0)))
	d.last = latest
	site := channel.Site{Name: "berlin"}
	var got []string
	for _, offer := range found.Bundles(site, "box", "amd64") {
		got = append(got, offer.App+"-"+offer.Version)
	}
	if offers := found.Releases(site, upgrade.Release{Board: "box", Arch: "amd64", Version: "1.0"}); len(offers) > 0 {
		next, got = offers[0], append(got, offers[0].Version)
	}
	if strings.Join(got, " ") != want {
		d.Errorf("the device is offered %q, want %q", got, want)
	}
	return next
}

// tail reads all but an offer's first 1,000 bytes, as an upgrade would.
func (d *device) tail(offer channel.Offer) ([]byte, error) {
	transport := &http.Transport{}
	transport.RegisterProtocol("http", d.client.Transport)
	server := download.NewServer(d.client.Location.Address("stable", offer), transport)
	body, err := server.Open(d.Context(), 1000, download.ToEnd)
	if err != nil {
		return nil, err
	}
	if !body.Ranged || body.Size != offer.File.Size {
		d.Errorf("got %+v for %+v", body, offer.File)
	}
	content, err := io.ReadAll(body)
	return content, errors.Join(err, body.Close())
}

func TestARolloutThroughEachKindOfStorage(t *testing.T) {
	for name, serve := range map[string]func(*testing.T) served{
		"folder": serveFolder, "bucket": serveBucket,
		"registry with passwords": serveRegistryWithPasswords, "registry with tokens": serveRegistryWithTokens,
	} {
		t.Run(name, func(t *testing.T) {
			at := serve(t)
			d, berlin := newDesk(t, at.publisher), newDevice(t, at.device, password)
			d.refuses("has no channel stable", d.refresh)
			rollOut(d, berlin)
			if _, _, err := newDevice(t, at.device, "wrong").client.Poll(t.Context(), channel.Copy{}); err == nil ||
				!strings.Contains(err.Error(), "; check the ") {
				t.Errorf("with a wrong password: %v", err)
			}
			keepsAHaltThatCameInBetween(d)
		})
	}
}

func rollOut(d *desk, berlin *device) {
	ctx, two := d.Context(), Selector{Version: "2.0"}
	// An upload of this size to a bucket is in parts.
	file := release(d.T, "2.0", func(r *artifact.Recipe) {
		root := make([]byte, 17<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(root)
		r.Root = bytes.NewReader(root)
	})
	edge := channel.Site{Name: "berlin"}.Percentile()
	d.ok(d.add(percent(edge-1), file, bundle(d.T, "1.1"))())
	berlin.wantOffered("")
	d.ok(d.widen(Selector{App: "shop", Version: "1.1"}, percent(edge))())
	berlin.wantOffered("shop-1.1")
	if berlin.wantOffered("shop-1.1"); len(berlin.answers) != 1 || berlin.answers[0] != http.StatusNotModified {
		d.Errorf("a poll of an unchanged channel got %v", berlin.answers)
	}

	d.Note = func(text string) { d.Errorf("for a file that is there: %s", text) }
	d.ok(d.add(percent(100), file)())
	d.Note = func(string) {}
	offer := berlin.wantOffered("shop-1.1 2.0")
	whole, err := os.ReadFile(file)
	must(d.T, err)
	if tail, err := berlin.tail(offer); err != nil || !bytes.Equal(tail, whole[1000:]) {
		d.Errorf("a range got %d bytes and %v", len(tail), err)
	}

	d.ok(d.Halt(ctx, two))
	berlin.wantOffered("shop-1.1")
	d.ok(d.Resume(ctx, two))
	berlin.wantOffered("shop-1.1 2.0")
	d.ok(d.Remove(ctx, two))
	d.ok(d.Remove(ctx, Selector{App: "shop", Version: "1.1"}))
	berlin.wantOffered("")
	if _, err := berlin.tail(offer); err == nil && d.Location.Kind != channel.Registry {
		d.Error("a removed file is still there")
	}
}

func keepsAHaltThatCameInBetween(d *desk) {
	d.ok(d.add(percent(10), release(d.T, "3.0"))())
	other := d.Publisher
	d.Now = func() time.Time { // which is asked between the read and the write
		d.ok(other.Halt(d.Context(), Selector{Version: "3.0"}))
		halted := d.ok(Read(d.Context(), d.Location, "stable", nil))
		other.Now = func() time.Time { return halted.Signed } // so that the second halt writes the same bytes
		return time.Now()
	}
	d.ok(d.add(nil, release(d.T, "3.1"))())
	d.Now = time.Now
	d.wantRows("OS 3.1 box amd64 no site yet", "OS 3.0 box amd64 halted (was 10% of sites)")
}

// rclone ignores conditions, so a proxy before it stands in for the answers of other servers.
func TestABucketIsWrittenOnlyIfItIsUnchanged(t *testing.T) {
	at, err := url.Parse(strings.TrimPrefix(serveBucket(t).publisher, "s3:"))
	must(t, err)
	refusals, conditions := make(chan int, 1), make(chan string, 10)
	rclone := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: at.Host})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, channel.IndexName) {
			conditions <- r.Header.Get("If-None-Match") + strings.Repeat("match", len(r.Header.Values("If-Match")))
			if len(refusals) > 0 {
				w.WriteHeader(<-refusals)
				return
			}
		}
		rclone.ServeHTTP(w, r)
	}))
	defer proxy.Close()
	d := newDesk(t, "s3:"+proxy.URL+"/bucket")
	for _, c := range []struct {
		refusal int
		want    string
	}{
		{http.StatusPreconditionFailed, "* *"}, {http.StatusConflict, "match match"}, {http.StatusNotImplemented, "match "},
	} {
		refusals <- c.refusal
		d.ok(d.add(nil, release(t, "2.0"))())
		if len(conditions) != 2 {
			t.Fatalf("after %d there were %d writes", c.refusal, len(conditions))
		} else if got := <-conditions + " " + <-conditions; got != c.want {
			t.Errorf("around %d the conditions were %q, want %q", c.refusal, got, c.want)
		}
	}
}

func TestAPublisherWithoutAccessIsToldWhatToCheck(t *testing.T) {
	at := serveBucket(t).publisher
	d := newDesk(t, strings.Replace(at, "/bucket/", "/absent/", 1))
	d.refuses("has no bucket absent", d.add(nil, release(t, "2.0")))
	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
	d = newDesk(t, at)
	d.refuses("check AWS_ACCESS_KEY_ID", d.add(nil, release(t, "2.0")))

	at = serveRegistryWithPasswords(t).publisher
	d = newDesk(t, strings.Replace(at, "oci:http://", "oci://", 1))
	d.refuses("the location asks for https", d.add(nil, release(t, "2.0")))
	must(t, os.WriteFile(os.Getenv("DOCKER_CONFIG")+"/config.json", []byte("{}"), 0o600))
	d = newDesk(t, at)
	d.refuses("docker login", d.add(nil, release(t, "2.0")))
}
