package images

import (
	"context"
	"os"
	"path/filepath"

	"keelson.dev/keelson/host/scheduler/reads"
)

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

// followSocket dials again as soon as containerd makes its socket.
func (s *Store) followSocket() {
	for s.life.Err() == nil {
		changed, wake := context.WithCancel(s.life)
		set := reads.NewSet(wake)
		if err := s.watcher.Paths(reads.With(s.life, set), s.options.Socket); err != nil && s.life.Err() == nil {
			s.log.Warn("containerd's start will be noticed some seconds late", "error", err)
		}
		s.conn.ResetConnectBackoff()
		<-changed.Done()
		set.Close()
	}
}
