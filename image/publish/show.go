package publish

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"keelson.dev/keelson/sdk/private/channel"
)

// Read returns what is published, also from a public web server. It checks the signatures only if it is given keys.
func Read(
	ctx context.Context, location channel.Location, name string, keys []ed25519.PublicKey,
) (found channel.Channel, _ error) {
	signed, err := fetch(ctx, location, name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return found, notPublished(location, name)
	case err != nil:
		return found, err
	case len(keys) > 0:
		found, err = channel.Verify(signed, name, keys)
	default:
		found, _, err = channel.Inspect(signed)
	}
	if err != nil {
		return found, fmt.Errorf("%s: %w", location, err)
	}
	return found, nil
}

func fetch(ctx context.Context, location channel.Location, name string) ([]byte, error) {
	if err := channel.CheckName(name); err != nil {
		return nil, err
	}
	if location.Kind == channel.Web {
		found, err := channel.Client{Location: location, Name: name}.Fetch(ctx, channel.Copy{})
		return found.Signed, err
	}
	from, err := openStore(location, name, nil)
	if err != nil {
		return nil, err
	}
	found, err := from.read(ctx)
	return found.signed, err
}

// Listing is a channel as `publish show` prints it.
type Listing struct {
	Name    string    `json:"name"`
	Serial  int64     `json:"serial"`
	Signed  time.Time `json:"signed"`
	Expires time.Time `json:"expires"`
	// Versions has the releases and then each app's bundles, the newest of each board first.
	Versions []Version `json:"versions"`
	// Sites has the lowest percentage that includes each of the sites that were asked about.
	Sites map[string]int `json:"sites,omitempty"`
}

// Version is one file of a [Listing].
type Version struct {
	App     string           `json:"app,omitempty"`
	Board   string           `json:"board"`
	Arch    string           `json:"arch"`
	Version string           `json:"version"`
	Halted  bool             `json:"halted"`
	To      []channel.Cohort `json:"to"`
	URL     string           `json:"url"`
	Size    int64            `json:"size"`
	SHA256  string           `json:"sha256"`
}

// List describes a channel.
func List(c channel.Channel, location channel.Location) Listing {
	listing := Listing{Name: c.Name, Serial: c.Serial, Signed: c.Signed, Expires: c.Expires, Versions: []Version{}}
	for _, o := range slices.SortedFunc(slices.Values(c.Offers), compareOffers) {
		listing.Versions = append(listing.Versions, Version{
			App: o.App, Board: o.Board, Arch: o.Arch, Version: o.Version, Halted: o.Halted,
			To: append([]channel.Cohort{}, o.To...), URL: location.Address(c.Name, o), Size: o.File.Size, SHA256: o.File.SHA256,
		})
	}
	return listing
}

func compareOffers(a, b channel.Offer) int {
	newerFirst, _ := b.Release().Compare(a.Release())
	return cmp.Or(cmp.Compare(a.App, b.App), cmp.Compare(a.Board, b.Board), cmp.Compare(a.Arch, b.Arch), newerFirst)
}

// Print writes the listing for people.
func (l Listing) Print(out io.Writer, now time.Time) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(cells ...string) {
		for i, cell := range cells { // nobody may have checked the signatures
			cells[i] = strings.Map(func(r rune) rune {
				if unicode.IsPrint(r) {
					return r
				}
				return '?'
			}, cell)
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t")) // Flush reports it
	}
	if expiry := l.Expires.Format("2006-01-02 15:04 MST"); now.After(l.Expires) {
		row(fmt.Sprintf("The channel %s expired on %s, and devices refuse it; run `keelson-image publish refresh`.",
			l.Name, expiry))
	} else {
		row(fmt.Sprintf("The channel %s expires on %s.", l.Name, expiry))
	}
	row("WHAT", "VERSION", "BOARD", "ARCH", "GOES TO")
	for _, v := range l.Versions {
		row(cmp.Or(v.App, "OS"), v.Version, v.Board, v.Arch, v.audience())
	}
	for _, site := range slices.Sorted(maps.Keys(l.Sites)) {
		row(fmt.Sprintf("%s is in every cohort of %d%% or more whose labels it has.", site, l.Sites[site]))
	}
	return table.Flush()
}

func (v Version) audience() string {
	var cohorts []string
	for _, cohort := range v.To {
		cohorts = append(cohorts, cohort.String())
	}
	text := cmp.Or(strings.Join(cohorts, "; "), "no site yet")
	if v.Halted {
		return "halted (was " + text + ")"
	}
	return text
}
