package channel

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"keelson.dev/keelson/sdk/upgrade/artifact"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func key(seed byte) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize))
}

func trusting(seeds ...byte) (keys []ed25519.PublicKey) {
	for _, seed := range seeds {
		keys = append(keys, key(seed).Public().(ed25519.PublicKey))
	}
	return keys
}

func day(n int) time.Time { return time.Date(2027, 1, n, 0, 0, 0, 0, time.UTC) }

func offer(version string, percent int) Offer {
	file, _ := artifact.Measure(strings.NewReader(version))
	return Offer{Board: "box", Arch: "amd64", Version: version, File: file, To: []Cohort{{Percent: percent}}}
}

func stable(serial int64, offers ...Offer) Channel {
	return Channel{Name: "stable", Serial: serial, Signed: day(1), Expires: day(31), Offers: offers}
}

func sign(t *testing.T, c Channel, seeds ...byte) []byte {
	t.Helper()
	var keys []ed25519.PrivateKey
	for _, seed := range seeds {
		keys = append(keys, key(seed))
	}
	signed, err := c.Sign(keys)
	must(t, err)
	return signed
}

func TestAnyOneOfItsKeysOpensAChannel(t *testing.T) {
	full := offer("1:2.0~rc1", 10)
	full.Built, full.Kubernetes, full.DowngradeFrom, full.Halted = day(1), "1.37.2", []string{"3"}, true
	full.To[0].Labels = map[string]string{"example.com/line": "<\"é\\>"}
	want := stable(7, full)
	signed := sign(t, want, 1, 2, 2)
	for _, trusted := range [][]byte{{1}, {2}, {3, 2, 2}} {
		got, err := Verify(signed, "stable", trusting(trusted...))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("trusting %v: %v\n%s", trusted, err, diff)
		}
	}
	for _, trusted := range [][]byte{{3}, {}} {
		if _, err := Verify(signed, "stable", trusting(trusted...)); !errors.Is(err, ErrUntrusted) {
			t.Errorf("trusting %v: got %v", trusted, err)
		}
	}
	_, err := Verify(signed, "testing", trusting(1))
	wantError(t, err, `this is the channel "stable", and not "testing"`)
	if name := full.FileName(); strings.ContainsAny(name, ":~") {
		t.Errorf("FAT32 cannot hold %s", name)
	}
}

func TestNoChangedOrCutFilePassesAsAnother(t *testing.T) {
	want := stable(7, offer("2.0", 10))
	signed := sign(t, want, 1)
	for at := range signed {
		changed := bytes.Clone(signed)
		changed[at] ^= 1
		for _, bad := range [][]byte{changed, signed[:at]} {
			if got, err := Verify(bad, "stable", trusting(1)); err == nil && !cmp.Equal(got, want) {
				t.Fatalf("accepted %s", bad)
			}
		}
	}
}

func TestWhatIsNoChannelIsRefusedPlainly(t *testing.T) {
	for text, want := range map[string]string{
		"<html>Sign in to this network</html>":                "not a channel",
		`{"signed":{"_type":"targets","targets":{"a":null}}}`: "not a channel",
		`{"signed":{"_type":"root"}}`:                         "not a channel",
		`{"signed":{"_type":"targets"}}`:                      "no trusted key",
		strings.Repeat(" ", MaxSize+1):                        "over the limit of 256 KiB",
	} {
		_, err := Verify([]byte(text), "stable", trusting(1))
		wantError(t, err, want)
	}
}

func TestAChannelThatDevicesWouldRefuseIsNotSigned(t *testing.T) {
	var offers []Offer
	for i := range 1500 {
		offers = append(offers, offer(fmt.Sprint(i), 100))
	}
	_, err := stable(1, offers...).Sign([]ed25519.PrivateKey{key(1)})
	wantError(t, err, "publish remove")
}

func TestAFrozenChannelIsNoticedWithAnyClock(t *testing.T) {
	const oneDay = 24 * time.Hour
	for _, c := range []struct {
		now     time.Time
		held    time.Duration
		expired bool
	}{
		{day(30), 29 * oneDay, false},
		{day(32), 0, true},
		{time.Unix(0, 0), 29 * oneDay, false},
		{time.Unix(0, 0), 31 * oneDay, true},
	} {
		if err := stable(1).CheckFresh(c.now, c.held); errors.Is(err, ErrExpired) != c.expired {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestAnImageTrustsItsReleaseKeysAndChannelKeys(t *testing.T) {
	root := t.TempDir()
	path := func(name string) string { return filepath.Join(root, name) }
	_, err := TrustedKeys(path)
	wantError(t, err, "trusts no key")
	for i, dir := range []string{KeysDir, "/usr/share/keelson/keys"} {
		_, public, err := artifact.NewKey()
		must(t, errors.Join(err, os.MkdirAll(path(dir), 0o755), os.WriteFile(path(dir+"/a.pub"), public, 0o644)))
		if keys, err := TrustedKeys(path); err != nil || len(keys) != i+1 {
			t.Errorf("got %d keys and %v", len(keys), err)
		}
	}
}

// A signature covers only the last of two fields with one name, so the first must count for nothing.
func TestAFieldThatTheSignatureDoesNotCoverIsNotRead(t *testing.T) {
	want := stable(1, offer("2.0", 100))
	signed := string(sign(t, want, 1))
	edited := strings.Replace(signed, `"to":`, `"to":[{"labels":{"site":"oslo"}}],"to":`, 1)
	got, err := Verify([]byte(edited), "stable", trusting(1))
	if diff := cmp.Diff(want, got); edited == signed || err != nil || diff != "" {
		t.Errorf("%s: %v\n%s", edited, err, diff)
	}
}
