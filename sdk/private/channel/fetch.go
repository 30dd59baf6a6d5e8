package channel

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"time"

	"keelson.dev/keelson/sdk/private/download"
	"keelson.dev/keelson/sdk/private/errkind"
)

const (
	// fetchTimeout is enough for the largest channel at 20 kbit/s.
	fetchTimeout = 2 * time.Minute
	// maxManifest allows for a channel that is quoted in JSON, and a layer for each of its offers.
	maxManifest = 3 * MaxSize
)

// Fetch returns the location's file, and verifies nothing. That is cached if the server says that it is unchanged.
// If there is no such channel, the error is fs.ErrNotExist.
func (c Client) Fetch(ctx context.Context, cached Copy) (Copy, error) {
	address := c.Location.index(c.Name)
	if c.Location.Kind == Folder {
		return readFile(ctx, address)
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return Copy{}, err
	}
	// Left to guess, a proxy could sit on a halt for days.
	request.Header.Set("Cache-Control", "max-age=60")
	if c.Location.Kind == Registry {
		request.Header.Set("Accept", ManifestType)
	}
	conditional := cached.From == address && cached.addCondition(request)
	response, err := (&http.Client{Transport: c.Transport}).Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return Copy{}, errkind.Mark(fmt.Errorf("cannot reach %s: %w", c.Location.Host, failure.Err), download.ErrUnreachable)
	} else if err != nil {
		return Copy{}, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusNotModified && conditional {
		return cached, nil
	}
	signed, err := c.readAnswer(response)
	if err != nil {
		return Copy{}, fmt.Errorf("%s: %w", address, err)
	}
	header := response.Header
	return Copy{Signed: signed, From: address, ETag: header.Get("ETag"), Modified: header.Get("Last-Modified")}, nil
}

func (c Copy) addCondition(request *http.Request) bool {
	switch {
	case c.ETag != "":
		request.Header.Set("If-None-Match", c.ETag)
	case c.Modified != "":
		request.Header.Set("If-Modified-Since", c.Modified)
	default:
		return false
	}
	return true
}

func (c Client) readAnswer(response *http.Response) ([]byte, error) {
	if response.StatusCode != http.StatusOK {
		return nil, c.refusal(response.StatusCode)
	}
	limit := int64(MaxSize)
	if c.Location.Kind == Registry {
		limit = maxManifest
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, limit+1))
	switch {
	case err != nil:
		return nil, errkind.Mark(fmt.Errorf("the download broke off: %w", err), download.ErrUnreachable)
	case int64(len(body)) > limit:
		return nil, errTooLarge()
	case c.Location.Kind == Registry:
		return FromManifest(body)
	}
	return body, nil
}

func (c Client) refusal(code int) error {
	answer := fmt.Sprintf("the %s answers %d %s", c.Location.Kind, code, http.StatusText(code))
	switch {
	case code == http.StatusNotFound:
		return errkind.Mark(errors.New(answer+"; check the location and the channel's name, or publish it"), fs.ErrNotExist)
	case code == http.StatusForbidden && c.Location.Kind == Bucket:
		answer += "; check the access key, the region and this machine's clock, and that the channel is published"
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		answer += "; check the user and the password"
	}
	return errkind.Mark(errors.New(answer), download.ErrRefused)
}

// FromManifest returns the signed file in a registry's manifest.
func FromManifest(text []byte) ([]byte, error) {
	var manifest struct {
		Annotations map[string]string `json:"annotations"`
	}
	if json.Unmarshal(text, &manifest) != nil || manifest.Annotations[Annotation] == "" {
		return nil, errors.New("the tag is of something other than a channel; give channels a repository of their own")
	}
	return []byte(manifest.Annotations[Annotation]), nil
}

func readFile(ctx context.Context, file string) (Copy, error) {
	if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("there is no %s; check the folder and the channel's name", file)
		return Copy{}, errkind.Mark(err, fs.ErrNotExist)
	}
	signed, _, err := download.Read(ctx, download.LocalFile(file), 0, MaxSize+1)
	if err == nil && len(signed) > MaxSize {
		err = fmt.Errorf("%s: %w", file, errTooLarge())
	}
	return Copy{Signed: signed, From: file}, err
}
