package engine

import (
	"cmp"
	"context"
	"io"
	"os"
	"path"
	"slices"

	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

// Ledger says which snapshots lead up to the node's present data. Only those are
// rotated, or restored unasked. Neither a date, a revision nor the CA could say it:
// clocks jump, revisions start again, and a CA outlives a reset or is replaced without one.
type Ledger struct {
	// Own is in the order in which they were taken.
	Own []LedgerEntry `json:"own,omitempty"`
	// Others were found to be of another cluster, or from before a reset or a restore.
	Others []string `json:"others,omitempty"`
}

// LedgerEntry is one snapshot.
type LedgerEntry struct {
	// Name is without folder and suffix, so it outlasts a move and encryption.
	Name string `json:"name"`
	// Keys is a fingerprint of the authorities in it, and of its recipients.
	Keys string `json:"keys,omitempty"`
}

// LedgerOf returns the ledger of a cluster that "keelson cluster restore" makes of this snapshot.
func LedgerOf(snapshot io.Reader) Ledger {
	if opened, isFile := snapshot.(openedSnapshot); isFile && opened.file != "" {
		return Ledger{}.UpTo(opened.file)
	}
	return Ledger{}
}

func (l Ledger) index(file string) int {
	return slices.IndexFunc(l.Own, func(entry LedgerEntry) bool { return entry.Name == stem(file) })
}

// Owns says whether a snapshot is known to lead up to the present data.
func (l Ledger) Owns(file string) bool { return l.index(file) >= 0 }

// Disowns says whether it is known not to.
func (l Ledger) Disowns(file string) bool { return slices.Contains(l.Others, stem(file)) }

// UpTo returns the ledger of the data that a snapshot is restored to.
func (l Ledger) UpTo(file string) Ledger {
	if i := l.index(file); i >= 0 {
		return Ledger{Own: l.Own[:i+1], Others: l.Others}
	}
	return Ledger{Own: []LedgerEntry{{Name: stem(file)}}}
}

// within forgets the snapshots that are not among these files.
func (l Ledger) within(files []string) Ledger {
	gone := func(name string) bool {
		return !slices.ContainsFunc(files, func(file string) bool { return stem(file) == name })
	}
	return Ledger{
		Own:    slices.DeleteFunc(slices.Clone(l.Own), func(entry LedgerEntry) bool { return gone(entry.Name) }),
		Others: slices.DeleteFunc(slices.Clone(l.Others), gone),
	}
}

func (s *Snapshotter) ledgerFile() string {
	return cmp.Or(s.LedgerFile, sdk.StateDir+"/snapshots.json")
}

// Ledger is empty if it is lost. The snapshots are then judged again, by what is in them.
func (s *Snapshotter) Ledger(ctx context.Context, host *sdk.Host) Ledger {
	ledger, _ := ReadWithSpare[Ledger](ctx, host, s.ledgerFile())
	return ledger
}

func (s *Snapshotter) saveLedger(host *sdk.Host, ledger Ledger) error {
	if err := durable.MkdirAll(host.Path(path.Dir(s.ledgerFile())), 0o700); err != nil {
		return err
	}
	return WriteWithSpare(host, s.ledgerFile(), ledger)
}

// own lists the snapshots of one kind that the ledger owns, oldest first.
func (s *Snapshotter) own(host *sdk.Host, ledger Ledger, kind string) []string {
	files := slices.DeleteFunc(s.List(host, kind), func(file string) bool { return !ledger.Owns(file) })
	// One whose encryption was cut off is there twice.
	return slices.CompactFunc(files, func(a, b string) bool { return stem(a) == stem(b) })
}

func (s *Snapshotter) unsorted(host *sdk.Host, ledger Ledger) []string {
	isKnown := func(file string) bool { return ledger.Owns(file) || ledger.Disowns(file) }
	return slices.DeleteFunc(s.List(host, "*"), isKnown)
}

// sort enters in the ledger the snapshots that another release or cluster has left, or that someone has brought.
func (s *Snapshotter) sort(ctx context.Context, host *sdk.Host, keys string) error {
	s.Lock()
	defer s.Unlock()
	ledger := s.Ledger(ctx, host)
	for _, file := range s.unsorted(host, ledger) {
		switch own, err := s.judge(ctx, host, file); {
		case err != nil:
			return err
		case own:
			ledger.Own = append(ledger.Own, LedgerEntry{Name: stem(file), Keys: keys})
		default:
			ledger.Others = append(ledger.Others, stem(file))
		}
	}
	return s.saveLedger(host, ledger)
}

func (s *Snapshotter) judge(ctx context.Context, host *sdk.Host, file string) (own bool, err error) {
	work := host.Path(gatherDir)
	defer func() { _ = os.RemoveAll(work) }() // the next one overwrites it
	err = ReadSnapshot(host, file, func(plain io.Reader) error { return s.Archive.Unpack(plain, work) })
	switch {
	case etcd.IsPassing(err):
		return false, err
	case err != nil:
		host.Log.Warn("a snapshot cannot be read here, and is left alone", "file", file, "cause", err)
		return false, nil
	case s.Belongs == nil:
		return false, nil
	}
	return s.Belongs(ctx, host, work)
}
