package snapshots

import (
	"cmp"
	"context"
	"io"
	"os"
	"path"
	"slices"

	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

// History says which snapshots lead up to the node's present data. Only those are
// rotated, or restored unasked. Neither a date, a revision nor the CA could say it:
// clocks jump, revisions start again, and a CA outlives a reset or is replaced without one.
type History struct {
	// Own is in the order in which they were taken.
	Own []HistoryEntry `json:"own,omitempty"`
	// Others were found to be of another cluster, or from before a reset or a restore.
	Others []string `json:"others,omitempty"`
}

// HistoryEntry is one snapshot.
type HistoryEntry struct {
	// Name is without folder and suffix, so it outlasts a move and encryption.
	Name string `json:"name"`
	// Keys is a fingerprint of the authorities in it, and of its recipients.
	Keys string `json:"keys,omitempty"`
}

// HistoryOf returns the history of a cluster that "keelson cluster restore" makes of this snapshot.
func HistoryOf(snapshot io.Reader) History {
	if opened, isFile := snapshot.(Opened); isFile && opened.File != "" {
		return History{}.UpTo(opened.File)
	}
	return History{}
}

func (l History) index(file string) int {
	return slices.IndexFunc(l.Own, func(entry HistoryEntry) bool { return entry.Name == stem(file) })
}

// Owns says whether a snapshot is known to lead up to the present data.
func (l History) Owns(file string) bool { return l.index(file) >= 0 }

// Disowns says whether it is known not to.
func (l History) Disowns(file string) bool { return slices.Contains(l.Others, stem(file)) }

// UpTo returns the history of the data that a snapshot is restored to.
func (l History) UpTo(file string) History {
	if i := l.index(file); i >= 0 {
		return History{Own: l.Own[:i+1], Others: l.Others}
	}
	return History{Own: []HistoryEntry{{Name: stem(file)}}}
}

// within forgets the snapshots that are not among these files.
func (l History) within(files []string) History {
	gone := func(name string) bool {
		return !slices.ContainsFunc(files, func(file string) bool { return stem(file) == name })
	}
	return History{
		Own:    slices.DeleteFunc(slices.Clone(l.Own), func(entry HistoryEntry) bool { return gone(entry.Name) }),
		Others: slices.DeleteFunc(slices.Clone(l.Others), gone),
	}
}

func (s *Snapshotter) historyFile() string {
	return cmp.Or(s.HistoryFile, sdk.StateDir+"/snapshots.json")
}

// History is empty if it is lost. The snapshots are then classified again, by what is in them.
func (s *Snapshotter) History(ctx context.Context, host *sdk.Host) History {
	history, _ := store.ReadWithBackup[History](ctx, host, s.historyFile())
	return history
}

func (s *Snapshotter) saveHistory(host *sdk.Host, history History) error {
	if err := durable.MkdirAll(host.Path(path.Dir(s.historyFile())), 0o700); err != nil {
		return err
	}
	return store.WriteWithBackup(host, s.historyFile(), history)
}

// own lists the snapshots of one kind that the history owns, oldest first.
func (s *Snapshotter) own(host *sdk.Host, history History, kind string) []string {
	files := slices.DeleteFunc(s.List(host, kind), func(file string) bool { return !history.Owns(file) })
	// One whose encryption was cut off is there twice.
	return slices.CompactFunc(files, func(a, b string) bool { return stem(a) == stem(b) })
}

func (s *Snapshotter) unclassified(host *sdk.Host, history History) []string {
	isKnown := func(file string) bool { return history.Owns(file) || history.Disowns(file) }
	return slices.DeleteFunc(s.List(host, "*"), isKnown)
}

// classify enters in the history the snapshots that another release or cluster has left, or that someone has brought.
func (s *Snapshotter) classify(ctx context.Context, host *sdk.Host, keys string) error {
	s.Lock()
	defer s.Unlock()
	history := s.History(ctx, host)
	for _, file := range s.unclassified(host, history) {
		switch own, err := s.isOwn(ctx, host, file); {
		case err != nil:
			return err
		case own:
			history.Own = append(history.Own, HistoryEntry{Name: stem(file), Keys: keys})
		default:
			history.Others = append(history.Others, stem(file))
		}
	}
	return s.saveHistory(host, history)
}

func (s *Snapshotter) isOwn(ctx context.Context, host *sdk.Host, file string) (own bool, err error) {
	work := host.Path(gatherDir)
	defer func() { _ = os.RemoveAll(work) }() // the next one overwrites it
	err = Read(host, file, func(plain io.Reader) error { return s.Archive.Unpack(plain, work) })
	switch {
	case etcd.IsTemporary(err):
		return false, err
	case err != nil:
		host.Log.Warn("a snapshot cannot be read here, and is left alone", "file", file, "cause", err)
		return false, nil
	case s.Belongs == nil:
		return false, nil
	}
	return s.Belongs(ctx, host, work)
}

// Opened is a snapshot's plain content.
type Opened struct {
	io.Reader
	// File is empty for standard input.
	File string
}
