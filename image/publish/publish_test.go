package publish

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"keelson.dev/keelson/sdk/private/appbundle"
	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

func (d *desk) index() string { return filepath.Join(d.Location.Path, "stable", channel.IndexName) }

func edited(t *testing.T, file string, edit func([]byte) []byte) string {
	content, err := os.ReadFile(file)
	must(t, errors.Join(err, os.WriteFile(file, edit(content), 0o644)))
	return file
}

func replacing(old, with string) func([]byte) []byte {
	return func(content []byte) []byte { return bytes.Replace(content, []byte(old), []byte(with), 1) }
}

func TestAFileThatDevicesWouldRefuseIsNotPublished(t *testing.T) {
	d := newDesk(t, t.TempDir())
	d.ok(d.add(nil, release(t, "1.0"))())
	otherRoot := func(r *artifact.Recipe) { r.Root = strings.NewReader("another") }
	cut := func(content []byte) []byte { return content[:len(content)-2000] }
	for _, c := range []struct{ want, file string }{
		{"no such file", "absent.keelson"},
		{"not a file", t.TempDir()},
		{"neither a release", d.index()},
		{"not signed", release(t, "2.0", func(r *artifact.Recipe) { r.Keys = nil })},
		{"is truncated", edited(t, release(t, "2.0"), cut)},
		{"is truncated", edited(t, bundle(t, "2.0"), cut)},
		{"does not match its manifest", edited(t, release(t, "2.0"), replacing("root of", "ROOT of"))},
		{"does not match its manifest", edited(t, bundle(t, "2.0"), replacing("layerlayer", "layerLAYER"))},
		{"give it a new version", release(t, "1.0", otherRoot)},
		{"give only one", release(t, "3.0", otherRoot)},
		{"without --from", bundle(t, "2.0", func(r *appbundle.Recipe) {
			r.Base, r.Omit = "shop 1.0", []string{r.Manifest.Images[0].Blobs[0].SHA256}
		})},
	} {
		d.refuses(c.want, d.add(percent(100), release(t, "3.0"), c.file))
	}
	if files, _ := os.ReadDir(filepath.Dir(d.index())); len(files) != 2 {
		t.Errorf("the folder has %v", files)
	}
}

func TestAReleaseThatIsSignedAgainKeepsItsSites(t *testing.T) {
	d := newDesk(t, t.TempDir())
	first := d.ok(d.add(percent(30), release(t, "1.9"))()).Offers[0]
	again := release(t, "1.9", func(r *artifact.Recipe) { r.DowngradeFrom = []string{"2.0"} })
	if second := d.ok(d.add(nil, again)()).Offers[0]; second.File == first.File || len(second.DowngradeFrom) != 1 {
		t.Errorf("got %+v", second)
	}
	d.wantRows("OS 1.9 box amd64 30% of sites")
	_, err := os.Stat(d.Location.Address("stable", first)) // a device may be downloading it
	must(t, err)
}

func TestARolloutOnlyGrows(t *testing.T) {
	d, two := newDesk(t, t.TempDir()), Selector{Version: "2.0"}
	to := func(a Audience) []channel.Cohort {
		cohorts, err := a.Cohorts()
		must(t, err)
		return cohorts
	}
	first := Audience{Sites: []string{"berlin"}, Labels: []string{"ring = first"}, Percent: "20%"}
	d.ok(d.add(to(first), release(t, "2.0"))())
	d.ok(d.widen(two, percent(10))())
	d.wantRows("OS 2.0 box amd64 the site berlin; 20% of sites with ring=first; 10% of sites")
	d.ok(d.widen(two, percent(50))())
	d.wantRows("OS 2.0 box amd64 the site berlin; 50% of sites")
	d.refuses("cannot be narrowed", d.widen(two, percent(5)))
	d.ok(d.Halt(t.Context(), two))
	d.refuses("is halted", d.widen(two, percent(100)))
	d.refuses("is halted", d.add(percent(100), release(t, "2.0")))
	d.ok(d.Resume(t.Context(), two))
	d.ok(d.widen(two, percent(100))())
	d.wantRows("OS 2.0 box amd64 all sites")
}

func TestAnAudienceThatNoSiteCouldMatchIsRefused(t *testing.T) {
	for want, a := range map[string]Audience{
		`"0.1" is not a whole`: {Percent: "0.1"},
		`"0" is not a whole`:   {Percent: "0"},
		`"101" is not a whole`: {Percent: "101"},
		"is not KEY=VALUE":     {Labels: []string{"first"}},
		"no site has both":     {Labels: []string{"ring=a", "ring=b"}},
		"such as plant-7":      {Sites: []string{"Plant 7"}},
	} {
		if _, err := a.Cohorts(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v", a, err)
		}
	}
}

func TestBoardsThatShareAVersionByChanceAreKeptApart(t *testing.T) {
	d, two := newDesk(t, t.TempDir()), Selector{Version: "2.0"}
	of := func(board string) string {
		return release(t, "2.0", func(r *artifact.Recipe) { r.Release.Board = board })
	}
	d.ok(d.add(percent(10), of("box"), of("witness"))())
	d.ok(d.widen(two, percent(50))())
	d.ok(d.add(nil, of("kiosk"), bundle(t, "1.1"))())
	d.refuses("choose one with --board", d.widen(two, percent(100)))
	d.refuses("give --app", d.widen(Selector{Version: "1.1"}, percent(100)))
	d.refuses(`no version "2"`, d.widen(Selector{Version: "2"}, percent(100)))
	d.ok(d.widen(Selector{Version: "2.0", Board: "kiosk"}, percent(5))())
	d.ok(d.Halt(t.Context(), two))
	d.wantRows("OS 2.0 box amd64 halted (was 50% of sites)", "OS 2.0 kiosk amd64 halted (was 5% of sites)",
		"OS 2.0 witness amd64 halted (was 50% of sites)", "shop 1.1 box amd64 no site yet")
}

func TestTheSerialGrowsWithEachChangeAndNoOtherwise(t *testing.T) {
	d, now := newDesk(t, t.TempDir()), time.Unix(2e9, 0)
	d.Now, d.Lifetime = func() time.Time { return now }, time.Hour
	file := release(t, "2.0")
	first := d.ok(d.add(percent(10), file)())

	now, d.Lifetime = now.Add(2*time.Hour), 0
	for _, next := range []channel.Channel{d.ok(d.refresh()), d.ok(d.add(percent(10), file)())} {
		if next.Serial != first.Serial || !next.Expires.Equal(now.Add(time.Hour)) {
			t.Errorf("%+v became %+v", first, next)
		}
	}
	now = now.AddDate(-1, 0, 0)
	halted := d.ok(d.Halt(t.Context(), Selector{Version: "2.0"}))
	now = now.AddDate(1, 0, 0)
	must(t, os.RemoveAll(d.Location.Path))
	if afresh := d.ok(d.add(nil, file)()); halted.Serial <= first.Serial || afresh.Serial <= halted.Serial {
		t.Errorf("the serials are %d, %d and %d", first.Serial, halted.Serial, afresh.Serial)
	}
}

func TestKeysChangeOnlyOnPurpose(t *testing.T) {
	d := newDesk(t, t.TempDir())
	d.ok(d.add(percent(10), release(t, "2.0"))())
	d.Keys = []ed25519.PrivateKey{key(2)}
	d.refuses("signed by none of these keys", d.refresh)
	d.Keys = append(d.Keys, key(1))
	d.ok(d.refresh())
	d.ok(Read(t.Context(), d.Location, "stable", public(1)))
	d.Keys = d.Keys[:1]
	d.refuses("--drop-keys", d.refresh)
	d.DropKeys = true
	d.ok(d.refresh())
	d.ok(Read(t.Context(), d.Location, "stable", public(2)))
	if _, err := Read(t.Context(), d.Location, "stable", public(1)); !errors.Is(err, channel.ErrUntrusted) {
		t.Errorf("the dropped key: %v", err)
	}
}

func TestAChannelThatWasEditedInTheStorageIsNotSignedAgain(t *testing.T) {
	d := newDesk(t, t.TempDir())
	d.ok(d.add(percent(10), release(t, "2.0"))())
	edited(t, d.index(), replacing(`"percent":10`, `"percent":100`))
	d.refuses("or was changed since", d.refresh)
}

func TestAnUploadThatBreaksOffChangesNothingAndIsFinishedLater(t *testing.T) {
	d := newDesk(t, t.TempDir())
	d.ok(d.add(percent(100), release(t, "1.0"))())
	first, second := release(t, "2.0"), bundle(t, "1.1")
	d.Note = func(string) { _ = os.Rename(second, second+".away") }
	d.refuses("upload "+second, d.add(percent(100), first, second))

	// As a publisher that was killed leaves it.
	partial := filepath.Join(filepath.Dir(d.index()), partialName)
	must(t, errors.Join(os.Rename(second+".away", second), os.WriteFile(partial, make([]byte, 1<<20), 0o600)))
	d.Note = func(string) {}
	for _, offer := range d.ok(d.add(percent(100), first, second)()).Offers {
		if got, err := describe(d.Location.Address("stable", offer)); err != nil || got.File != offer.File {
			t.Errorf("%s: %v", offer, err)
		}
	}
	if _, err := os.Stat(partial); err == nil {
		t.Error("the partial file is left")
	}
}

func TestPublishersOfOneFolderLoseNoneOfEachOthersChanges(t *testing.T) {
	d := newDesk(t, t.TempDir())
	var publishers sync.WaitGroup
	for i := range 3 {
		add := d.add(nil, release(t, fmt.Sprint(i)))
		publishers.Go(func() {
			if _, err := add(); err != nil {
				t.Error(err)
			}
		})
	}
	publishers.Wait()
	d.wantRows("OS 2 box amd64 no site yet", "OS 1 box amd64 no site yet", "OS 0 box amd64 no site yet")
}

func TestAShorterLifeIsNotUndoneByAReplay(t *testing.T) {
	d := newDesk(t, t.TempDir())
	d.ok(d.add(percent(10), release(t, "2.0"))())
	longLived, err := os.ReadFile(d.index())
	must(t, err)
	d.Lifetime = 24 * time.Hour
	d.ok(d.refresh())
	device := channel.Client{Location: d.Location, Name: "stable", Keys: public(1)}
	_, last, err := device.Poll(t.Context(), channel.Copy{})
	must(t, errors.Join(err, os.WriteFile(d.index(), longLived, 0o644)))
	if _, _, err := device.Poll(t.Context(), last); !errors.Is(err, channel.ErrReplayed) {
		t.Errorf("got %v", err)
	}
}
