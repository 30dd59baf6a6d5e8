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

	"keelson.dev/keelson/image/lab/machine"
)

const (
	stateFile = "node.json"
	// Nodes get these host numbers. The rest of the subnet is free for virtual addresses.
	firstHost, lastHost = 10, 99
)

// nodeState is what a node remembers between boots.
type nodeState struct {
	Spec    Spec         `json:"spec"`
	Machine machine.Node `json:"machine"`
	// Flashed identifies the root that was last written to a QEMU node's disk.
	Flashed string `json:"flashed,omitempty"`
}

func checkName(name string) error {
	if !regexp.MustCompile(`^[a-z]([a-z0-9-]{0,30}[a-z0-9])?$`).MatchString(name) {
		return fmt.Errorf("%q cannot name a node; "+
			"use up to 32 lower-case letters, digits and inner hyphens, beginning with a letter", name)
	}
	return nil
}

func (l Lab) load(name string) (nodeState, error) {
	if err := checkName(name); err != nil {
		return nodeState{}, err
	}
	dir := filepath.Join(l.dir, name)
	encoded, err := os.ReadFile(filepath.Join(dir, stateFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nodeState{}, noSuchNodeError(name)
	} else if err != nil {
		return nodeState{}, err
	}
	var s nodeState
	if err := json.Unmarshal(encoded, &s); err != nil {
		return nodeState{}, fmt.Errorf("%s is damaged; delete %s to forget the node: %w", stateFile, dir, err)
	}
	s.Machine.Dir = dir // a copied folder must not act on the original
	return s, nil
}

type noSuchNodeError string

func (e noSuchNodeError) Error() string {
	return fmt.Sprintf("the lab has no node named %s; `keelson-image lab list` shows those it has", string(e))
}

func (noSuchNodeError) Unwrap() error { return fs.ErrNotExist }

func (l Lab) loadAll() ([]nodeState, error) {
	entries, err := os.ReadDir(l.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var states []nodeState
	for _, entry := range entries {
		if !entry.IsDir() || checkName(entry.Name()) != nil {
			continue
		}
		if s, err := l.load(entry.Name()); err == nil {
			states = append(states, s)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return states, nil
}

// newNode gives a new node its identity.
func (l Lab) newNode(name string) (nodeState, error) {
	dir := filepath.Join(l.dir, name)
	// `down` deletes the folder, so it must be the lab's own.
	entries, _ := os.ReadDir(dir)
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return !strings.HasPrefix(e.Name(), "."+stateFile) }) {
		return nodeState{}, fmt.Errorf("%s contains files that are not a node's; choose another name, or another KEELSON_LAB",
			dir)
	}
	others, err := l.loadAll()
	if err != nil {
		return nodeState{}, err
	}
	for address := machine.Gateway().Addr(); address.As4()[3] <= lastHost; address = address.Next() {
		taken := slices.ContainsFunc(others, func(s nodeState) bool { return s.Machine.Address == address })
		if address.As4()[3] >= firstHost && !taken {
			id := strings.ReplaceAll(uuid.NewString(), "-", "")
			return nodeState{Machine: machine.Node{Name: name, Dir: dir, Address: address, MachineID: id}}, nil
		}
	}
	return nodeState{}, errors.New("the lab has no address left; take a node down first")
}

func (s nodeState) save() error {
	encoded, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.Machine.Dir, 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(s.Machine.Dir, stateFile), encoded, 0o600, renameio.WithTempDir(s.Machine.Dir))
}

// remove deletes the state file last, so that an interrupted removal can be repeated.
func (s nodeState) remove() error {
	entries, err := os.ReadDir(s.Machine.Dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Name() != stateFile {
			if err := os.RemoveAll(filepath.Join(s.Machine.Dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return os.RemoveAll(s.Machine.Dir)
}
