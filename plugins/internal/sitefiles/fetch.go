package sitefiles

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/download"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// connectTimeout is short, since a site's nodes are close to each other.
const connectTimeout = 5 * time.Second

// ErrNoHolder means that no other node offers the file.
var ErrNoHolder = errors.New("no other node that is ready has it")

// Holder is a [download.Source] on another node. Check what it sends against a signed digest.
type Holder struct {
	*download.Server
	Node string
}

// Holders returns the other nodes that are Ready and offer a file. It connects to none yet.
func (e *Exchange) Holders(ctx context.Context, host *sdk.Host, sha256 string) ([]Holder, error) {
	_, _, others, err := Nodes(ctx, host)
	if err != nil {
		return nil, err
	}
	var holders []Holder
	for _, node := range others {
		published, ok := e.entryOf(node)
		if !ok || !slices.Contains(published.Files, sha256) || node.Condition("Ready").String("status") != "True" {
			continue
		}
		config, err := e.tlsConfig(func(key string) bool { return key == published.Key })
		if err != nil {
			return nil, err
		}
		server := download.NewServer(fmt.Sprintf("https://%s/sha256/%s", published.Address, sha256), &http.Transport{
			TLSClientConfig: config, TLSHandshakeTimeout: connectTimeout,
			DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext,
		})
		holders = append(holders, Holder{Server: server, Node: node.Ref().Name})
	}
	return holders, nil
}

// Fetch tries each holder once, until the file is at its path, whole and with its digest. It resumes from PATH.part.
// Every error is worth a retry. For progress, see [download.Resume].
func (e *Exchange) Fetch(ctx context.Context, host *sdk.Host, file File, progress func(done int64)) error {
	holders, err := e.Holders(ctx, host, file.SHA256)
	if err != nil {
		return err
	} else if len(holders) == 0 {
		return ErrNoHolder
	}
	var failures []error
	for _, holder := range holders {
		err := holder.fetch(ctx, file, host.Path(file.Path), progress)
		if err == nil || errors.Is(err, download.ErrNoRoom) {
			return err
		}
		failures = append(failures, fmt.Errorf("from node %s: %s", holder.Node, err.Error()))
	}
	return errors.Join(failures...)
}

func (h Holder) fetch(ctx context.Context, file File, path string, progress func(done int64)) error {
	defer h.Close()
	partial := path + ".part"
	if _, err := download.Resume(ctx, h, partial, file.Size, progress); err != nil {
		return err
	}
	content, err := os.Open(partial)
	if err != nil {
		return err
	}
	found, err := artifact.Measure(content)
	if err := errors.Join(err, content.Close()); err != nil {
		return err
	}
	if found.SHA256 != file.SHA256 {
		mismatch := fmt.Errorf("the copy has the sha256 %s, and should have %s; it was discarded", found.SHA256, file.SHA256)
		return errors.Join(mismatch, durable.Remove(partial))
	}
	return durable.Rename(partial, path)
}
