package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/textfile"
	"keelson.dev/keelson/sdk/private/tomlfile"
)

// The config's places on a device.
const (
	// BoardFile is the board's config. Vendors' drop-ins are in config.d beside it.
	BoardFile = "/etc/keelson/config.toml"
	// DeviceDir contains the drop-ins of this one device.
	DeviceDir = sdk.StateDir + "/config.d"
)

// maxDropIns limits the files that are read from one config.d.
const maxDropIns = 100

// Sources says where a config comes from.
type Sources struct {
	// Root is the folder that stands for the device's "/".
	Root string
	// File, if set, must exist and is not looked for under Root. It replaces
	// [BoardFile], with config.d beside it, and [DeviceDir] is not read.
	File string
	// Environ contains NAME=VALUE pairs, as os.Environ returns them.
	Environ []string
}

// Paths returns the board's file and then each folder of drop-ins, whether they
// exist or not. They are what to watch for changes.
func (s Sources) Paths() []string {
	if s.File != "" {
		return []string{s.File, filepath.Join(filepath.Dir(s.File), "config.d")}
	}
	board := filepath.Join(s.Root, BoardFile)
	return []string{board, filepath.Join(filepath.Dir(board), "config.d"), filepath.Join(s.Root, DeviceDir)}
}

// Load reads and checks the config. Its error has a line for each mistake.
func Load(sources Sources) (*Config, error) {
	paths := sources.Paths()
	in := input{Environ: configVariables(sources.Environ)}
	var problems []error
	if sources.File != "" {
		problems = append(problems, in.readFile(sources.File))
	} else {
		problems = append(problems, in.readFolder(filepath.Dir(paths[0]), isBoardFile))
	}
	boardFiles := len(in.Files)
	for _, dir := range paths[1:] {
		problems = append(problems, in.readFolder(dir, func(string) bool { return true }))
	}
	for _, dropIn := range in.Files[boardFiles:] {
		problems = append(problems, dropIn.checkNotEmpty())
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return build(in)
}

// isBoardFile also takes "config.toml.txt", so that it is explained and not overlooked.
func isBoardFile(name string) bool {
	return strings.TrimSuffix(strings.ToLower(name), ".txt") == filepath.Base(BoardFile)
}

// input is all that a config is made from.
type input struct {
	Files   []inputFile `json:"files"`
	Environ []string    `json:"environ"`
}

type inputFile struct {
	Name string `json:"name"`
	Data []byte `json:"data"`
}

// checkNotEmpty keeps a drop-in that has lost its content from passing for one that sets nothing.
func (f inputFile) checkNotEmpty() error {
	if len(f.Data) == 0 {
		return fmt.Errorf("%s: the file is empty, as after a power cut while it was written; write it again, or delete it",
			f.Name)
	}
	return nil
}

func (in *input) readFile(path string) error {
	data, err := textfile.Read(os.DirFS(filepath.Dir(path)), filepath.Base(path), path, tomlfile.MaxSize)
	if err == nil {
		in.Files = append(in.Files, inputFile{Name: path, Data: data})
	}
	return err
}

// readFolder treats a missing folder as an empty one.
func (in *input) readFolder(dir string, consider func(name string) bool) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return textfile.Named(dir, err)
	}
	var problems []error
	limit := len(in.Files) + maxDropIns
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch wanted, err := textfile.Wanted(entry.Name(), entries, ".toml"); {
		case !consider(entry.Name()):
		case err != nil:
			problems = append(problems, textfile.Named(path, err))
		case wanted && len(in.Files) == limit:
			return fmt.Errorf("%s: the folder contains more than the limit of %d files; merge some", dir, maxDropIns)
		case wanted:
			problems = append(problems, in.readFile(path))
		}
	}
	return errors.Join(problems...)
}
