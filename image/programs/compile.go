package programs

import (
	"context"
	_ "embed"
	"errors"
	"os"
	"os/exec"
	"path/filepath"

	"keelson.dev/keelson/image/cache"
	"keelson.dev/keelson/image/internal/run"
)

var (
	//go:embed coredns/main.go
	corednsSource string
	//go:embed pause/main.go
	pauseSource string
	//go:embed probe/main.go
	probeSource string
)

const (
	containerdModule = "github.com/containerd/containerd/v2"
	etcdModule       = "go.etcd.io/etcd/server/v3"
	buildTags        = "-tags=no_btrfs,no_devmapper,no_zfs"

	bareModule = "module programs\n\ngo 1.25.0\n"
	// The three share one module, so that gRPC and client-go are compiled once.
	sharedModule = bareModule +
		"require " + containerdModule + " " + containerdVersion + "\n" +
		"require " + etcdModule + " " + etcdVersion + "\n" +
		"require github.com/coredns/coredns " + corednsVersion + "\n"
)

// goProgram is a package to build inside a module that exists only for that.
type goProgram struct {
	goMod, mainGo string
	pkg           string
}

func goPrograms() map[string]goProgram {
	shared := func(pkg string) goProgram { return goProgram{sharedModule, corednsSource, pkg} }
	return map[string]goProgram{
		"containerd":              shared(containerdModule + "/cmd/containerd"),
		"containerd-shim-runc-v2": shared(containerdModule + "/cmd/containerd-shim-runc-v2"),
		"ctr":                     shared(containerdModule + "/cmd/ctr"),
		"etcd":                    shared(etcdModule),
		"coredns":                 shared("main.go"),
		"pause":                   {bareModule, pauseSource, "main.go"},
		"probe":                   {bareModule, probeSource, "main.go"},
	}
}

func (s *Store) compile(ctx context.Context, name string, p goProgram) (string, error) {
	dir, err := s.cache.Get(ctx, cache.Entry{
		Key:       cache.Key("programs/"+name, p.goMod, p.mainGo, p.pkg, buildTags, s.arch),
		Downloads: name,
		Fill: func(ctx context.Context, dir string) error {
			// Builds that run side by side would each compile what they share.
			unlock, err := s.cache.Lock(ctx, "programs/compiler", "")
			if err != nil {
				return err
			}
			defer unlock()
			return s.cache.Step("compiling "+name, func() error { return p.build(ctx, s.arch, filepath.Join(dir, name)) })
		},
	})
	return filepath.Join(dir, name), err
}

func (p goProgram) build(ctx context.Context, arch, out string) error {
	module := out + ".src"
	if err := os.Mkdir(module, 0o755); err != nil {
		return err
	}
	err := errors.Join(
		os.WriteFile(filepath.Join(module, "go.mod"), []byte(p.goMod), 0o644),
		os.WriteFile(filepath.Join(module, "main.go"), []byte(p.mainGo), 0o644),
	)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-mod=mod", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", buildTags, "-o", out, p.pkg)
	cmd.Dir = module
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOOS=linux", "GOARCH="+arch, "GOAMD64=v1", "GOARM64=v8.0")
	return run.Quiet(cmd)
}
