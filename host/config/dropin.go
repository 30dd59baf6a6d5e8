package config

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// With returns the config that there would be if this file, in the last folder
// of drop-ins, had this content.
func (c *Config) With(path string, content []byte) (*Config, error) {
	dropIn := inputFile{path, content}
	if err := dropIn.checkNotEmpty(); err != nil {
		return nil, err
	}
	files := slices.DeleteFunc(slices.Clone(c.input.Files), func(f inputFile) bool { return f.Name == path })
	at := slices.IndexFunc(files, func(f inputFile) bool { return filepath.Dir(f.Name) == filepath.Dir(path) && f.Name > path })
	if at < 0 {
		at = len(files)
	}
	return build(input{Files: slices.Insert(files, at, dropIn), Environ: c.input.Environ})
}

// RestsOn says whether the config was made from a file in this folder that is still as it was.
func (c *Config) RestsOn(dir string) bool {
	return slices.ContainsFunc(c.input.Files, func(f inputFile) bool {
		now, err := os.ReadFile(f.Name)
		return strings.HasPrefix(f.Name, dir+"/") && err == nil && bytes.Equal(now, f.Data)
	})
}
