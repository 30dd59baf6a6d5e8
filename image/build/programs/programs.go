// Package programs gets the outside programs that a node runs: Kubernetes,
// runc, containerd, etcd, CoreDNS and kube-network-policies.
package programs

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/image/internal/cache"
)

// Options says where the programs come from.
type Options struct {
	// Kubernetes is a version such as 1.37.2. Empty means DefaultKubernetes.
	Kubernetes string `json:"kubernetes,omitempty"`
	// Dir contains the user's own Kubernetes binaries, and may contain any other program too.
	// Empty means $KEELSON_PROGRAMS_DIR.
	Dir string `json:"dir,omitempty"`
	// Arch is amd64 or arm64. Empty means this machine's.
	Arch string `json:"-"`
}

// Version returns the Kubernetes version that is asked for, without a "v".
func (o Options) Version() string {
	return strings.TrimPrefix(cmp.Or(o.Kubernetes, DefaultKubernetes), "v")
}

// Get returns the file of one program.
func Get(ctx context.Context, c *cache.Cache, opts Options, name string) (string, error) {
	store, err := NewStore(c, opts)
	if err != nil {
		return "", err
	}
	paths, err := store.Get(ctx, name)
	return paths[name], err
}

// Store gets programs for one architecture.
type Store struct {
	cache      *cache.Cache
	kubernetes string
	minor      int
	arch       string
	dir        string
	micromamba string // empty if it is not installed
	releases   releases
	// compiled are the programs that are always built from source.
	compiled map[string]goProgram
}

// NewStore returns a Store that keeps what it gets in c.
func NewStore(c *cache.Cache, opts Options) (*Store, error) {
	version, err := parseKubernetes(opts.Version())
	if err != nil {
		return nil, err
	}
	s := &Store{
		cache: c, kubernetes: version.String(), minor: version.Minor, arch: cmp.Or(opts.Arch, runtime.GOARCH),
		releases: releases{kubernetesReleases, runcReleases}, compiled: goPrograms(version.Minor),
	}
	if s.arch == runtime.GOARCH {
		s.micromamba, _ = exec.LookPath("micromamba")
		opts.Dir = cmp.Or(opts.Dir, os.Getenv("KEELSON_PROGRAMS_DIR"))
	}
	if opts.Dir == "" {
		return s, nil
	}
	s.dir, err = filepath.Abs(opts.Dir)
	return s, err
}

// Names lists the programs that a new Store can get, sorted.
func Names() []string { return namesWith(goPrograms(newestMinor)) }

func namesWith(compiled map[string]goProgram) []string {
	names := slices.AppendSeq(append(kubernetesNames(), "runc"), maps.Keys(compiled))
	slices.Sort(names)
	return names
}

// Version returns the version of a program that the Store gets, or "" for one
// that is the user's own or has none.
func (s *Store) Version(name string) string {
	if _, err := os.Stat(filepath.Join(s.dir, name)); s.dir != "" && err == nil {
		return ""
	}
	switch {
	case slices.Contains(kubernetesNames(), name):
		return s.kubernetes
	case name == "runc":
		return runcVersion
	case strings.HasPrefix(s.compiled[name].pkg, containerdModule):
		return strings.TrimPrefix(containerdVersion, "v")
	}
	return ""
}

// Kubernetes returns the Kubernetes version that the Store was asked for.
func (s *Store) Kubernetes() string { return s.kubernetes }

// Paths maps a program's name to its file.
type Paths map[string]string

// Get returns the named programs. Downloads run beside the compiler.
func (s *Store) Get(ctx context.Context, names ...string) (Paths, error) {
	for _, name := range names {
		if known := namesWith(s.compiled); !slices.Contains(known, name) && name != Helm {
			return nil, fmt.Errorf("no program is named %q; choose from %s", name, strings.Join(known, ", "))
		}
	}
	files := make([]string, len(names))
	group, ctx := errgroup.WithContext(ctx)
	for i, name := range names {
		group.Go(func() (err error) {
			if files[i], err = s.get(ctx, name); err != nil {
				return fmt.Errorf("get %s: %w", name, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	paths := Paths{}
	for i, name := range names {
		paths[name] = files[i]
	}
	return paths, nil
}

func (s *Store) get(ctx context.Context, name string) (string, error) {
	if s.dir != "" {
		path := filepath.Join(s.dir, name)
		if _, err := os.Stat(path); err == nil {
			return path, nil
		} else if slices.Contains(kubernetesNames(), name) {
			return "", fmt.Errorf("the programs folder must contain all of %s: %w", strings.Join(kubernetesNames(), ", "), err)
		}
	}
	if name == Helm {
		return s.helm(ctx)
	}
	if program, ok := s.compiled[name]; ok {
		return s.compile(ctx, name, program)
	}
	switch {
	case s.micromamba != "" && (name == "runc" || s.minor <= newestCondaMinor):
		return s.install(ctx, name)
	case name == "runc":
		return s.downloadRunc(ctx)
	}
	return s.kubernetesProgram(ctx, name)
}

// Folder returns one folder with a link to each of the named programs.
func (s *Store) Folder(ctx context.Context, names ...string) (string, error) {
	paths, err := s.Get(ctx, names...)
	if err != nil {
		return "", err
	}
	return s.cache.Get(ctx, cache.Entry{
		Key: cache.Key("programs/links", slices.Sorted(maps.Values(paths))...),
		Fill: func(_ context.Context, dir string) error {
			for name, path := range paths {
				if err := os.Symlink(path, filepath.Join(dir, name)); err != nil {
					return err
				}
			}
			return nil
		},
	})
}
