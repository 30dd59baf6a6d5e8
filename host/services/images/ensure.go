package images

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"keelson.dev/keelson/sdk"
)

// checkTimeout is how long a Check waits for archives that are being read.
const checkTimeout = time.Second

var errStillReading = errors.New("still reading")

// Ensure returns when the images are unpacked, synced and pinned. It may leave their layers' blobs to [Store.Sync].
// Imports go on if ctx ends; those with the lowest priority number go first.
func (s *Store) Ensure(ctx context.Context, refs []string, priority int) error {
	works, err := s.plan(ctx, refs)
	if len(works) == 0 {
		return err
	}
	return s.queue.await(ctx, s.queue.submit(min(priority, background-1), works))
}

// WouldImport says whether [Store.Ensure] would import anything, rather than return or fail at once.
func (s *Store) WouldImport(ctx context.Context, refs []string) bool {
	works, _ := s.plan(ctx, refs) // Ensure reports it
	return len(works) > 0
}

func (s *Store) plan(ctx context.Context, refs []string) ([]work, error) {
	names, err := normalize(refs)
	if err != nil || len(names) == 0 {
		return nil, err
	}
	found, err := s.prepare(ctx)
	if err != nil {
		return nil, err
	}
	needs, err := s.survey(inNamespace(ctx), found, names, runnable)
	switch {
	case err != nil:
		return nil, err
	case len(needs.missing) > 0:
		return nil, found.missing(needs.missing)
	}
	return needs.works, nil
}

// Check is ready when [Store.Ensure] would have nothing to do.
func (s *Store) Check(ctx context.Context, refs []string) (sdk.Status, error) {
	names, err := normalize(refs)
	if err != nil || len(names) == 0 {
		return sdk.Status{Ready: err == nil}, err
	}
	var records []topic
	for _, name := range names {
		records = append(records, topic{kind: imageRecord, name: name})
	}
	return s.check(ctx, records, func(ctx context.Context, found *catalog) (sdk.Status, error) {
		needs, err := s.survey(ctx, found, names, runnable)
		if err != nil {
			return sdk.Status{}, err
		}
		if len(needs.missing) > 0 {
			return sdk.Drifted("%v", found.missing(needs.missing)), nil
		}
		return needs.status(), nil
	})
}

// prepare waits for the folder to be read and for containerd.
func (s *Store) prepare(ctx context.Context) (*catalog, error) {
	if err := s.awaitConnection(ctx); err != nil {
		return nil, err
	}
	return s.folder.catalog(ctx)
}

func (s *Store) check(
	ctx context.Context, topics []topic, look func(context.Context, *catalog) (sdk.Status, error),
) (sdk.Status, error) {
	ctx, err := s.begin(ctx, append(topics, topic{kind: imageContent})...)
	if err == nil {
		err = s.noteFolder(ctx)
	}
	if err != nil {
		return sdk.Status{}, err
	}
	brief, cancel := context.WithTimeoutCause(ctx, checkTimeout, errStillReading)
	defer cancel()
	found, err := s.folder.catalog(brief)
	if errors.Is(err, errStillReading) {
		return sdk.Waiting("the archives in %s to be read", s.options.Dir).
			WithProgress(s.folder.token()).WithRecheck(reportEvery), nil
	} else if err != nil {
		return sdk.Status{}, err
	}
	return look(ctx, found)
}

// noteFolder notes the archives, and the index of each layout folder, as read.
func (s *Store) noteFolder(ctx context.Context) error {
	if err := s.watcher.Paths(ctx, s.options.Dir); err != nil {
		return err
	}
	var layouts []string
	entries, _ := os.ReadDir(s.options.Dir) // the catalog reports a bad folder
	for _, entry := range entries {
		if entry.IsDir() {
			layouts = append(layouts, filepath.Join(s.options.Dir, entry.Name()))
		}
	}
	return s.watcher.Paths(ctx, layouts...)
}
