package channel

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
)

// ErrReplayed marks a copy of a channel that is older than one that the device has had.
var ErrReplayed = errors.New("older")

// Client reads one channel from one location.
type Client struct {
	Location Location
	Name     string
	// Keys are the running image's, from [TrustedKeys].
	Keys []ed25519.PublicKey
	// Transport reaches the server, and is not used for a folder. See [Location.Login].
	Transport http.RoundTripper
}

// Copy is a channel's file as it was last accepted. To refuse a replay after a restart, store it whenever the
// channel's Serial has changed.
type Copy struct {
	Signed []byte `json:"signed"`
	// From, ETag and Modified let the same server answer that nothing has changed.
	From     string `json:"from,omitempty"`
	ETag     string `json:"etag,omitempty"`
	Modified string `json:"modified,omitempty"`
}

// Poll returns the channel that the location has now, unless it is forged or older than last, which may be empty or
// from another location. It does not call [Channel.CheckFresh]. With an error, the copy that it returns is last.
func (c Client) Poll(ctx context.Context, last Copy) (Channel, Copy, error) {
	// A copy that no longer verifies sets no bound. That is how a fleet recovers from a stolen key's high serial.
	known, err := Verify(last.Signed, c.Name, c.Keys)
	cached := last
	if err != nil {
		cached = Copy{}
	}
	latest, err := c.Fetch(ctx, cached)
	if err != nil {
		return Channel{}, last, err
	}
	channel, err := Verify(latest.Signed, c.Name, c.Keys)
	switch {
	case err != nil:
		return Channel{}, last, fmt.Errorf("%s: %w", latest.From, err)
	case channel.Serial < known.Serial:
		return Channel{}, last, fmt.Errorf("%s has serial %d, and is %w than the channel with serial %d that this "+
			"device has had; put the latest there, or check what this one offers and publish a change",
			latest.From, channel.Serial, ErrReplayed, known.Serial)
	}
	return channel, latest, nil
}

// TLSConfig is for a device's polls, of which the handshake is nearly all. Go's default has a post-quantum key
// exchange, whose keys would add 2 kB to each. Nil roots are the system's.
func TLSConfig(roots *x509.CertPool) *tls.Config {
	return &tls.Config{RootCAs: roots, CurvePreferences: []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384}}
}
