package programs

import (
	"context"
	_ "embed"
	"errors"
	"os"
	"os/exec"
	"path/filepath"

	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// corednsSource is in the shared module, and so in the cache key of every program that is compiled there.
//
//go:embed coredns/main.go
var corednsSource string

// PolicyEnforcer is the program that enforces NetworkPolicy.
const PolicyEnforcer = "kube-network-policies"

const (
	containerdModule = "github.com/containerd/containerd/v2"
	etcdModule       = "go.etcd.io/etcd/server/v3"
	policyModule     = "sigs.k8s.io/" + PolicyEnforcer
	buildTags        = "-tags=no_btrfs,no_devmapper,no_zfs"

	bareModule = "module programs\n\ngo 1.25.0\n"
)

// goProgram is a package to build inside a module that exists only for that.
type goProgram struct {
	goMod, mainGo string
	pkg           string
	// kubernetes is the version of k8s.io/kubernetes that goMod requires, if it does.
	kubernetes string
	ldflags    string
	// test asks for the program of the package's tests.
	test bool
}

// program is a package of the one module that the pinned programs share, so that gRPC and client-go are compiled once.
func (p pins) program(pkg string) goProgram {
	goMod := bareModule +
		"require " + kubernetesModule + " v" + p.kubernetes + "\n" +
		"require " + etcdModule + " " + p.etcd + "\n" +
		"require github.com/coredns/coredns " + p.coredns + "\n"
	if p.kubernetes == DefaultKubernetes {
		goMod += "require " + containerdModule + " " + containerdVersion + "\n"
	}
	return goProgram{goMod: goMod, mainGo: corednsSource, pkg: pkg, kubernetes: p.kubernetes}
}

// policyEnforcer joins the shared module, for its compiled client-go, without changing the other programs.
func (p pins) policyEnforcer() goProgram {
	program := p.program(policyModule + "/cmd")
	program.goMod += "require " + policyModule + " " + wellknown.PolicyVersion + "\n"
	return program
}

// goPrograms lists what is always compiled, for a minor of Kubernetes.
func goPrograms(minor int) map[string]goProgram {
	newest, own := pinsOf(newestMinor), pinsOf(minor)
	return map[string]goProgram{
		"containerd":              newest.program(containerdModule + "/cmd/containerd"),
		"containerd-shim-runc-v2": newest.program(containerdModule + "/cmd/containerd-shim-runc-v2"),
		"ctr":                     newest.program(containerdModule + "/cmd/ctr"),
		"etcd":                    own.program(etcdModule),
		"coredns":                 own.program("main.go"),
		PolicyEnforcer:            newest.policyEnforcer(),
	}
}

// AddSource lets the Store get one more program, whose source is a main.go that imports only the standard library.
func (s *Store) AddSource(name, mainGo string) {
	s.compiled[name] = goProgram{goMod: bareModule, mainGo: mainGo, pkg: "main.go"}
}

func (s *Store) compile(ctx context.Context, name string, p goProgram) (string, error) {
	dir, err := s.cache.Get(ctx, cache.Entry{
		Key:       cache.Key("programs/"+name, p.goMod, p.mainGo, p.pkg, buildTags, s.arch),
		Downloads: name,
		Fill: func(ctx context.Context, dir string) error {
			return s.build(ctx, "compiling "+name, p, filepath.Join(dir, name))
		},
	})
	return filepath.Join(dir, name), err
}

func (s *Store) build(ctx context.Context, doing string, p goProgram, out string) error {
	// Builds that run side by side would each compile what they share.
	unlock, err := s.cache.Lock(ctx, "programs/compiler", "")
	if err != nil {
		return err
	}
	defer unlock()
	return s.cache.Step(doing, func() error { return p.build(ctx, s.arch, out) })
}

func (p goProgram) build(ctx context.Context, arch, out string) error {
	module := out + ".src"
	if err := os.Mkdir(module, 0o755); err != nil {
		return err
	}
	staging, err := stagingModules(ctx, module, p.kubernetes)
	if err != nil {
		return err
	}
	err = errors.Join(
		os.WriteFile(filepath.Join(module, "go.mod"), []byte(p.goMod+staging), 0o644),
		os.WriteFile(filepath.Join(module, "main.go"), []byte(p.mainGo), 0o644),
	)
	if err != nil {
		return err
	}
	subcommand := []string{"build"}
	if p.test {
		subcommand = []string{"test", "-c", "-vet=off"}
	}
	cmd := goCommand(ctx, module, append(subcommand, "-mod=mod", "-trimpath", "-buildvcs=false",
		"-ldflags=-s -w"+p.ldflags, buildTags, "-o", out, p.pkg)...)
	cmd.Env = append(cmd.Env, "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch, "GOAMD64=v1", "GOARM64=v8.0")
	return run.Quiet(cmd)
}

func goCommand(ctx context.Context, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	// A higher GOGC trades memory for a quicker compiler.
	cmd.Env = append(os.Environ(), "GOWORK=off", "GOGC=300")
	return cmd
}
