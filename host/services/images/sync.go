package images

import (
	"context"
	"errors"
	"slices"

	"keelson.dev/keelson/sdk"
)

// Retention protects images that this release does not name. It is asked only
// when there are such.
type Retention interface {
	// MayPrune is false while any of them may be needed.
	MayPrune(ctx context.Context) bool
	// Keep names those that stay in any case.
	Keep(ctx context.Context) []string
}

// Sync imports all that the folder carries, behind every other import. Then it
// prunes the images that we imported and that neither the folder, named, keep
// nor a container refers to.
func (s *Store) Sync(ctx context.Context, named []string, keep Retention) error {
	found, err := s.prepare(ctx)
	if err != nil {
		return err
	}
	for _, warning := range slices.Concat(found.unreadable, found.remarks) {
		s.log.Warn(warning)
	}
	ctx, names := inNamespace(ctx), validNames(named)
	needs, err := s.survey(ctx, found, found.carriedNames(names), complete)
	if err != nil {
		return err
	}
	importErr := s.queue.await(ctx, s.queue.submit(background, needs.works))
	if ctx.Err() != nil {
		return importErr
	}
	s.finishImports()
	// Pruning goes ahead after a failure, which a full disk may have caused. The
	// folder is listed again because the imports may have taken long.
	if found, err = s.folder.catalog(ctx); err != nil {
		return errors.Join(importErr, err)
	}
	return errors.Join(importErr, s.prune(ctx, found, names, keep))
}

// CheckSync is ready when [Store.Sync] would have nothing to do. Archives that
// cannot be read are its warnings.
func (s *Store) CheckSync(ctx context.Context, named []string, keep Retention) (sdk.Status, error) {
	names := validNames(named)
	return s.check(ctx, []topic{{kind: imageRecord}}, func(ctx context.Context, found *catalog) (sdk.Status, error) {
		needs, err := s.survey(ctx, found, found.carriedNames(names), complete)
		if err != nil {
			return sdk.Status{}, err
		}
		status := needs.status()
		if status.Ready {
			unwanted, err := s.unwanted(ctx, found, names, keep)
			if err != nil {
				return sdk.Status{}, s.cannotAsk(err)
			}
			if len(unwanted) > 0 {
				status = sdk.Drifted("image %s is no longer used, and has not been pruned yet", unwanted[0].Name)
			}
		}
		status.Warnings = slices.Concat(found.unreadable, found.remarks)
		return status, nil
	})
}
