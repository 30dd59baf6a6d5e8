package upgrade

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/sitefiles"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/download"
	"keelson.dev/keelson/sdk/upgrade/artifact"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

const (
	exchangeName = "release-files"
	exchangePort = 6440

	// apiPatience lets a node that has just booted find the others, before it turns to the origin.
	apiPatience = 2 * time.Minute
	// holderAttempts is how often in a row a node may fail before it is passed over.
	holderAttempts = 4
)

// offer lists the running release and a staged one, straight from their slots, while another node lacks them.
func (u upgrader) offer(ctx context.Context, host *sdk.Host) (files []sitefiles.File, err error) {
	s, stateErr := loadState(ctx, host)
	b, bootErr := readCommandLine(host)
	if stateErr != nil || bootErr != nil {
		return nil, ctx.Err() // os-slot reports them
	}
	_, _, others, err := sitefiles.Nodes(ctx, host)
	for _, name := range slices.Sorted(maps.Keys(s.Slots)) {
		has := s.Slots[name]
		lacks := func(node sdk.Object) bool {
			return annotation(node, socket.BoardAnnotation) == has.Release.Board &&
				annotation(node, socket.ReleaseAnnotation) != has.Release.Version
		}
		if has.Index.Size == 0 || (name != b.slot && has.Committed) || !slices.ContainsFunc(others, lacks) {
			continue
		}
		if found, err := u.config.findSlot(host, name); err == nil {
			files = append(files, sitefiles.File{SHA256: has.Root.SHA256, Size: has.Root.Size, Path: found.device},
				sitefiles.File{SHA256: has.Index.SHA256, Size: has.Index.Size, Path: indexFile(has.Index)})
		}
	}
	return files, err
}

// site is the other nodes, as one download knows them.
type site struct {
	job   *job
	began time.Time
	// failures counts by node.
	failures map[string]int
}

func newSite(j *job) site { return site{job: j, began: time.Now(), failures: map[string]int{}} }

// forgive follows progress. A node that has been passed over stays so.
func (s site) forgive() {
	maps.DeleteFunc(s.failures, func(_ string, failures int) bool { return failures < holderAttempts })
}

// fetch tries one node that has the bytes, and reports false if it is the origin's turn. No node can have a release
// refused, so its errors are never permanent.
func (s site) fetch(ctx context.Context, want artifact.Blob, fetch fetcher) (tried bool, err error) {
	holders, err := s.holders(ctx, want)
	if err != nil {
		patient := !s.job.state.Request.Force && time.Since(s.began) < apiPatience
		return patient, fmt.Errorf("waiting up to %s to learn whether another node has it: %s", apiPatience, err.Error())
	}
	at := slices.IndexFunc(holders, func(h sitefiles.Holder) bool { return s.failures[h.Node] < holderAttempts })
	if at < 0 {
		return false, nil
	}
	holder := holders[at]
	defer holder.Close()
	if err = fetch(ctx, holder, "node "+holder.Node); err == nil || errors.Is(err, download.ErrNoRoom) {
		return true, err
	}
	if s.failures[holder.Node]++; errors.Is(err, sdk.ErrPermanent) {
		s.failures[holder.Node] = math.MaxInt
	}
	s.job.host.Log.Warn("cannot fetch the release from another node", "node", holder.Node, "error", err)
	return true, fmt.Errorf("from node %s: %s", holder.Node, err.Error())
}

func (s site) holders(ctx context.Context, want artifact.Blob) ([]sitefiles.Holder, error) {
	j := s.job
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if started, _ := hasKubernetes(ctx, j.host); j.engine != "" && !started {
		return nil, errors.New("the engine has not started")
	}
	return j.exchange.Holders(ctx, j.host, want.SHA256)
}
