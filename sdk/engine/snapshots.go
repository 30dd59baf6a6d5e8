package engine

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"sync"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/durable"
)

const (
	scheduled     = "scheduled"
	unfinishedDir = ".unfinished"
	// afterStart keeps a snapshot that is due out of the boot's way.
	afterStart = 10 * time.Minute
	// snapshotWithin bounds a datastore that stops sending.
	snapshotWithin = 10 * time.Minute
)

// Snapshots is the "snapshots" table of an engine.
type Snapshots struct {
	Every time.Duration `toml:"every" doc:"The time between snapshots; 0s for none."`
	Keep  int           `toml:"keep" doc:"How many scheduled snapshots to keep."`
	Dir   string        `toml:"dir" doc:"The folder for snapshots."`
}

// DefaultSnapshots keeps two days' worth.
func DefaultSnapshots() Snapshots {
	return Snapshots{Every: 12 * time.Hour, Keep: 4, Dir: sdk.StateDir + "/snapshots"}
}

// Check adds what is wrong with the table.
func (c Snapshots) Check(problems *sdk.Problems) {
	if c.Every < 0 {
		problems.Add("snapshots.every", `must not be negative; "0s" turns them off`)
	}
	if c.Keep < 1 {
		problems.Add("snapshots.keep", "must be at least 1")
	}
	if !path.IsAbs(c.Dir) {
		problems.Add("snapshots.dir", "must be an absolute path")
	}
}

// List returns one kind of snapshot, oldest first: they are numbered, as clocks jump.
func (c Snapshots) List(host *sdk.Host, kind string) []string {
	entries, _ := os.ReadDir(host.Path(c.Dir)) // taking one reports a bad folder
	var names []string
	for _, entry := range entries {
		if match, _ := path.Match(kind+"-[0-9]*.tar.gz", entry.Name()); match {
			names = append(names, path.Join(c.Dir, entry.Name()))
		}
	}
	return names
}

func (c Snapshots) nextName(host *sdk.Host, kind string) string {
	var last int
	if names := c.List(host, kind); len(names) > 0 {
		_, _ = fmt.Sscanf(path.Base(names[len(names)-1]), kind+"-%d", &last) // it begins with a digit
	}
	return path.Join(c.Dir, fmt.Sprintf("%s-%06d-%s.tar.gz", kind, last+1, time.Now().UTC().Format("20060102T150405Z")))
}

// Snapshotter takes an engine's snapshots. Lock it to keep them away from a restore.
type Snapshotter struct {
	sync.Mutex
	Snapshots
	// Started is when the config took effect.
	Started time.Time
	Archive Archive
	// Gather puts the archive's files in a folder.
	Gather func(ctx context.Context, host *sdk.Host, dir string) error
}

// Component takes the scheduled snapshots and rotates them.
func (s *Snapshotter) Component(name string, needs ...string) sdk.Component {
	p := Planner(s.plan)
	return sdk.Component{Name: name, Needs: needs, BestEffort: true, Stall: snapshotWithin, Apply: p.Apply, Check: p.Check}
}

func (s *Snapshotter) plan(ctx context.Context, host *sdk.Host) (Step, error) {
	if s.Every == 0 {
		return Done(), nil
	}
	kept := s.List(host, scheduled)
	if len(kept) > s.Keep {
		return Mend(func() error { return durable.Remove(host.Path(kept[0])) }, "there are more than %d snapshots", s.Keep), nil
	}
	left := min(s.Every, afterStart) - time.Since(s.Started)
	if len(kept) > 0 {
		if info, err := os.Stat(host.Path(kept[len(kept)-1])); err == nil {
			left = max(left, s.Every-time.Since(info.ModTime()).Abs())
		}
	}
	if left > 0 {
		return Step{Status: sdk.Ready().WithRecheck(left)}, nil
	}
	return Mend(func() error {
		_, err := s.Take(ctx, host, scheduled)
		return err
	}, "a snapshot is due"), nil
}

// Take returns the device path of a new snapshot, whose name begins with kind.
// The file gets its name only once it has been read back.
func (s *Snapshotter) Take(ctx context.Context, host *sdk.Host, kind string) (string, error) {
	s.Lock()
	defer s.Unlock()
	ctx, cancel := context.WithTimeout(ctx, snapshotWithin)
	defer cancel()
	name, work := s.nextName(host, kind), host.Path(path.Join(s.Dir, unfinishedDir))
	defer func() { _ = os.RemoveAll(work) }() // the next one overwrites it
	archive := filepath.Join(work, "archive")
	err := durable.MkdirAll(host.Path(s.Dir), 0o700)
	if err == nil {
		err = s.Gather(ctx, host, work)
	}
	if err == nil {
		err = WriteSynced(archive, func(to io.Writer) error { return s.Archive.pack(work, to) })
	}
	if err == nil {
		err = WithFile(archive, func(file *os.File) error { return s.Archive.read(file, func(string, io.Reader) error { return nil }) })
	}
	if err != nil {
		return "", fmt.Errorf("take a snapshot in %s: %w", s.Dir, err)
	}
	return name, durable.Rename(archive, host.Path(name))
}
