package history

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"keelson.dev/keelson/sdk/private/appbundle"
)

func inImage(number string) *Version {
	return &Version{Manifest: appbundle.Identify([]byte("image " + number)), Number: number}
}

func bundle(number string) *Version {
	return &Version{Manifest: appbundle.Identify([]byte("bundle " + number)), Number: number, Key: "acme"}
}

func TestTheNewerVersionWins(t *testing.T) {
	installed := bundle("1.9")
	for image, wins := range map[string]bool{"": false, "1.2": false, "1.9": false, "v1.10": true, "2.0-rc1": true} {
		if got := (Record{Installed: installed}).Choose(inImage(image)); got.IsBundle() == wins {
			t.Errorf("with %q in the image, %s runs", image, got)
		}
	}
}

func TestAnOSRollbackDoesNotUndoAnIrreversibleVersion(t *testing.T) {
	for _, irreversible := range []bool{false, true} {
		var r Record
		old, next := inImage("1"), inImage("2")
		next.Irreversible = irreversible
		r.MarkReady(old)
		r.MarkReady(next)
		if r.Choose(old).Is(next) != irreversible || (r.Fallback(next) == nil) != irreversible ||
			!r.Choose(inImage("3")).Is(inImage("3")) {
			t.Errorf("irreversible is %t, and the record %+v", irreversible, r)
		}
	}
}

func TestAnIrreversibleVersionStaysAlthoughNoneWasEverReady(t *testing.T) {
	var r Record
	next := inImage("2")
	if next.Irreversible = true; r.MustCommit(next) {
		r.Commit(next)
	}
	if !r.Choose(inImage("1")).Is(next) || r.MustCommit(next) {
		t.Errorf("the record is %+v", r)
	}
}

// Whatever comes from bundles and releases, a failure leads to the last version that was ready, and never past an
// irreversible one.
func TestAFailureLeadsToTheLastReadyVersion(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var (
			r                Record
			image, lastReady *Version
		)
		for step := range 30 {
			next := []func(string) *Version{inImage, bundle}[random.IntN(2)](fmt.Sprint(step/2+random.IntN(4), ".", step))
			if next.Irreversible = random.IntN(8) == 0; !next.IsBundle() {
				image = next
			} else if r.Install(next, image); !r.Choose(image).Is(next) {
				t.Fatalf("seed %d: %s does not run after its install", seed, next)
			}
			running := r.Choose(image)
			if r.MustCommit(running) {
				r.Commit(running)
				lastReady = nil
			}
			switch {
			case running.Is(r.Ready):
			case random.IntN(2) == 0:
				r.MarkReady(running)
				lastReady = running
			case r.Ready != nil:
				if r.RollBack(image, "it crashed"); !r.Rejects(running) {
					t.Fatalf("seed %d: %s may come back", seed, running)
				}
				running = lastReady
			}
			if !r.Choose(image).Is(running) || !r.Ready.Is(lastReady) {
				t.Fatalf("seed %d, step %d: %s runs in place of %s: %+v", seed, step, r.Choose(image), running, r)
			}
		}
	}
}
