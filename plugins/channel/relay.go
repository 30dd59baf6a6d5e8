package channel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/private/download"
)

// relay serves one file on the loopback, while another plugin of this node is to download it. That file's URL is
// then the same on every node and has no secret, whether the bytes come from a private server or from a stick.
type relay struct {
	port uint16

	// mu guards the rest.
	mu     sync.Mutex
	server *http.Server
	// files has each source under its SHA-256.
	files map[string]download.Source
	// failures says of each why it last could not be had.
	failures map[string]string
}

// url has an attempt, since a node checks a release that it has refused only under another URL.
func (r *relay) url(offer channel.Offer, attempt int) string {
	return fmt.Sprintf("http://%s/%s?attempt=%d", r.address(), offer.File.SHA256, attempt)
}

func (r *relay) address() string { return fmt.Sprint("127.0.0.1:", r.port) }

// offer replaces the files, and says whether the relay listens.
func (r *relay) offer(files map[string]download.Source) (listening bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.files = files
	return r.server != nil
}

func (r *relay) failure(offer channel.Offer) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failures[offer.File.SHA256]
}

func (r *relay) listen(on bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.server != nil && !on {
		server := r.server
		r.server, r.failures = nil, nil
		return server.Close()
	} else if r.server != nil || !on {
		return nil
	}
	listener, err := net.Listen("tcp", r.address())
	if err != nil {
		return fmt.Errorf("hand the channel's files to other plugins: %w; give what has that port another", err)
	}
	r.server = &http.Server{Handler: r, ReadHeaderTimeout: time.Minute}
	go func(server *http.Server) { _ = server.Serve(listener) }(r.server) // it only ends by Close
	return nil
}

// ServeHTTP answers every failure with 503. A password that is wrong for a day must not have a release refused.
func (r *relay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	digest := strings.TrimPrefix(request.URL.Path, "/")
	r.mu.Lock()
	from := r.files[digest]
	r.mu.Unlock()
	if from == nil || request.Method != http.MethodGet {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	body, status, err := openRange(request, from, w.Header())
	if request.Context().Err() == nil {
		r.note(digest, err)
	}
	if err != nil {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	defer func() { _ = body.Close() }()
	w.WriteHeader(status)
	if _, err := io.Copy(w, body); err != nil {
		panic(http.ErrAbortHandler) // or a part would look like the whole
	}
}

func (r *relay) note(digest string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if delete(r.failures, digest); err != nil {
		r.failures = map[string]string{digest: err.Error()}
	}
}

// openRange passes on whether the source honours ranges, since the reader then chooses how to fetch the file.
func openRange(request *http.Request, from download.Source, header http.Header) (*download.Body, int, error) {
	offset, length, last := int64(0), int64(download.ToEnd), int64(0)
	if found, _ := fmt.Sscanf(request.Header.Get("Range"), "bytes=%d-%d", &offset, &last); found == 2 {
		length = last - offset + 1
	}
	if offset < 0 || length < download.ToEnd || length == 0 {
		offset, length = 0, download.ToEnd
	}
	body, err := from.Open(request.Context(), offset, length)
	if err == nil && (body.Size < 0 || (!body.Ranged && length != download.ToEnd)) {
		_ = body.Close() // it was not read
		offset, length = 0, download.ToEnd
		body, err = from.Open(request.Context(), offset, length)
	}
	switch {
	case err != nil:
		return nil, 0, err
	case body.Size < 0:
		return body, http.StatusOK, nil
	case !body.Ranged && offset == 0:
		header.Set("Content-Length", strconv.FormatInt(body.Size, 10))
		return body, http.StatusOK, nil
	case offset >= body.Size:
		header.Set("Content-Range", fmt.Sprint("bytes */", body.Size))
		return body, http.StatusRequestedRangeNotSatisfiable, nil
	}
	if length == download.ToEnd || length > body.Size-offset {
		length = body.Size - offset
	}
	header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", offset, offset+length-1, body.Size))
	header.Set("Content-Length", strconv.FormatInt(length, 10))
	return body, http.StatusPartialContent, nil
}

// unavailable is the source of a file that cannot be had now.
type unavailable struct{ cause error }

func (u unavailable) Open(context.Context, int64, int64) (*download.Body, error) { return nil, u.cause }

var (
	errNoStick = errors.New("no stick with the file is plugged into a control plane that is ready")
	errMetered = errors.New("the link is metered, and plugins.channel.metered does not allow that")
)

// serve has the relay hand on an offer's file. With mindMeter, it stays off a metered link that is not allowed.
func (s *survey) serve(ctx context.Context, offer channel.Offer, mindMeter bool) {
	source, err := s.findSource(ctx, offer, mindMeter)
	if err != nil {
		source = unavailable{err}
	}
	s.files[offer.File.SHA256] = source
	s.recheckIn(s.busyPeriod())
}

func (s *survey) findSource(ctx context.Context, offer channel.Offer, mindMeter bool) (download.Source, error) {
	if file, found := s.onStick(s.host, s.view.Stick, offer); found {
		return download.LocalFile(s.host.Path(file.Path)), nil
	}
	if s.StickLabel != "" {
		// An error passes, once this node has published its key.
		if holders, _ := s.exchange.Holders(ctx, s.host, offer.File.SHA256); len(holders) > 0 {
			return holders[0], nil
		}
	}
	switch {
	case s.URL == "":
		return nil, errNoStick
	case mindMeter && s.keepsOffLink(ctx):
		return nil, errMetered
	}
	return s.fromOrigin(ctx, s.host, offer)
}

func (s *survey) keepsOffLink(ctx context.Context) bool {
	return !s.Metered && s.location().Kind != channel.Folder && isMetered(ctx, s.host)
}

// mayIgnoreMeter says whether a download is allowed on a metered link, or does not cross it.
func (s *survey) mayIgnoreMeter(offer channel.Offer) bool {
	_, found := s.onStick(s.host, s.view.Stick, offer)
	return s.Metered || found || s.location().Kind == channel.Folder
}
