package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/google/uuid"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/lab/machine"
)

const (
	recordFile = "node.json"
	// Nodes get these host numbers. The rest of the subnet is free for virtual addresses.
	firstHost, lastHost = 10, 99
)

// record is what a node remembers between boots.
type record struct {
	Spec    osimage.Spec `json:"spec"`
	Machine machine.Node `json:"machine"`
	// Flashed identifies the root that was last written to a QEMU node's disk.
	Flashed string `json:"flashed,omitempty"`
}

func checkName(name string) error {
	if !regexp.MustCompile(`^[a-z]([a-z0-9-]{0,30}[a-z0-9])?$`).MatchString(name) {
		return fmt.Errorf("%q cannot name a node; use up to 32 lower-case letters, digits and inner hyphens, beginning with a letter", name)
	}
	return nil
}

func (l Lab) load(name string) (record, error) {
	if err := checkName(name); err != nil {
		return record{}, err
	}
	dir := filepath.Join(l.dir, name)
	encoded, err := os.ReadFile(filepath.Join(dir, recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return record{}, noSuchNodeError(name)
	} else if err != nil {
		return record{}, err
	}
	var r record
	if err := json.Unmarshal(encoded, &r); err != nil {
		return record{}, fmt.Errorf("%s is damaged; delete %s to forget the node: %w", recordFile, dir, err)
	}
	r.Machine.Dir = dir // a copied folder must not act on the original
	return r, nil
}

type noSuchNodeError string

func (e noSuchNodeError) Error() string {
	return fmt.Sprintf("the lab has no node named %s; `keelson-image lab list` shows those it has", string(e))
}

func (noSuchNodeError) Unwrap() error { return fs.ErrNotExist }

func (l Lab) loadAll() ([]record, error) {
	entries, err := os.ReadDir(l.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var records []record
	for _, entry := range entries {
		if !entry.IsDir() || checkName(entry.Name()) != nil {
			continue
		}
		if r, err := l.load(entry.Name()); err == nil {
			records = append(records, r)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return records, nil
}

// newRecord gives a new node its identity.
func (l Lab) newRecord(name string) (record, error) {
	dir := filepath.Join(l.dir, name)
	// `down` deletes the folder, so it must be the lab's own.
	if entries, _ := os.ReadDir(dir); slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return !strings.HasPrefix(e.Name(), "."+recordFile) }) {
		return record{}, fmt.Errorf("%s holds files that are not a node's; choose another name, or another KEELSON_LAB", dir)
	}
	others, err := l.loadAll()
	if err != nil {
		return record{}, err
	}
	for address := machine.Gateway().Addr(); address.As4()[3] <= lastHost; address = address.Next() {
		if address.As4()[3] >= firstHost && !slices.ContainsFunc(others, func(r record) bool { return r.Machine.Address == address }) {
			id := strings.ReplaceAll(uuid.NewString(), "-", "")
			return record{Machine: machine.Node{Name: name, Dir: dir, Address: address, MachineID: id}}, nil
		}
	}
	return record{}, errors.New("the lab has no address left; take a node down first")
}

func (r record) save() error {
	encoded, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(r.Machine.Dir, 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(r.Machine.Dir, recordFile), encoded, 0o600, renameio.WithTempDir(r.Machine.Dir))
}

// remove deletes the record last, so that an interrupted removal can be repeated.
func (r record) remove() error {
	entries, err := os.ReadDir(r.Machine.Dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Name() != recordFile {
			if err := os.RemoveAll(filepath.Join(r.Machine.Dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return os.RemoveAll(r.Machine.Dir)
}
