package main

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"keelson.dev/keelson/image/build/oci"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/internal/tree"
)

var releaseName = regexp.MustCompile(`^v?(\d+\.\d+\.\d+)(?:-([0-9A-Za-z.-]+))?$`)

// release is one run's work.
type release struct {
	options
	work, staged string
	// These are asked of this machine's programs, and are the same for every architecture.
	plugins     []string
	completions map[string]tree.Tree
}

// programs returns the folder with an architecture's static programs.
func (r *release) programs(ctx context.Context, arch string) (string, error) {
	if r.bin != "" && arch == runtime.GOARCH {
		return filepath.Abs(r.bin)
	}
	dir := filepath.Join(r.work, "bin-"+arch)
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	fmt.Println("compiling for", arch)
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false",
		"-ldflags=-s -w -X keelson.dev/keelson/sdk/private/release.version="+r.version, "-o", dir+"/", "./cmd/...")
	build.Dir = r.checkout
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch, "GOAMD64=v1", "GOARM64=v8.0")
	return dir, run.Quiet(build)
}

func (r *release) askPrograms(ctx context.Context) error {
	bin, err := r.programs(ctx, runtime.GOARCH)
	if err != nil {
		return err
	}
	names, err := run.Output(exec.CommandContext(ctx, filepath.Join(bin, "keelson-plugins"), "--list"))
	if err != nil {
		return err
	}
	r.plugins, r.completions = strings.Fields(names), map[string]tree.Tree{}
	for _, program := range []string{"keelson", "keelson-image"} {
		r.completions[program] = tree.Tree{}
		for shell, file := range map[string]string{
			"bash": "/usr/share/bash-completion/completions/" + program,
			"zsh":  zshCompletions + "/_" + program,
			"fish": "/usr/share/fish/vendor_completions.d/" + program + ".fish",
		} {
			script, err := run.Output(exec.CommandContext(ctx, filepath.Join(bin, program), "completion", shell))
			if err != nil {
				return err
			}
			r.completions[program].Text(file, script)
		}
	}
	return nil
}

const zshCompletions = "/usr/share/zsh/site-functions"

// deviceFiles has the services of both init systems, and enables none.
func (r *release) deviceFiles(bin, arch string) (tree.Tree, error) {
	files := tree.Tree{}
	if err := files.Copy("/", filepath.Join(r.checkout, "rootfs")); err != nil {
		return nil, err
	}
	for name, node := range files {
		// Git keeps only the executable bit; the rest is the umask of whoever cloned.
		switch {
		case node.Mode.IsDir():
			delete(files, name)
		case node.Mode.IsRegular() && node.Mode&0o100 != 0:
			files.Program(name, node.Source)
		case node.Mode.IsRegular():
			files[name] = tree.Node{Mode: 0o644, Source: node.Source}
		}
	}
	files.Program("/usr/bin/keelson", filepath.Join(bin, "keelson"))
	files.Program("/usr/libexec/keelson/keelson-plugins", filepath.Join(bin, "keelson-plugins"))
	for _, name := range r.plugins {
		files.Link("/usr/libexec/keelson/plugins/"+name, "../keelson-plugins")
	}
	for _, dir := range []string{"/etc/keelson/config.d", "/usr/share/keelson/images", "/usr/share/keelson/manifests"} {
		files.Dir(dir)
	}
	files["/usr/share/keelson/config.example.toml"] = tree.Node{
		Mode: 0o644, Source: filepath.Join(r.checkout, "config.toml"),
	}
	maps.Copy(files, r.completions["keelson"])
	agent := filepath.Join(r.work, "agent-"+arch+".tar")
	files[oci.AgentArchive] = tree.Node{Mode: 0o644, Source: agent}
	return files, oci.WriteAgent(agent, filepath.Join(bin, "keelson-agent"), arch)
}

func (r *release) make(ctx context.Context, arch string) error {
	bin, err := r.programs(ctx, arch)
	if err != nil {
		return err
	}
	files, err := r.deviceFiles(bin, arch)
	if err != nil {
		return err
	}
	for _, format := range r.formats {
		if format == "tar" {
			tool := maps.Clone(r.completions["keelson-image"])
			tool.Program("/usr/bin/keelson-image", filepath.Join(bin, "keelson-image"))
			err = errors.Join(writeTarball(r.fileName("keelson", arch, "tar.gz"), files),
				writeTarball(r.fileName("keelson-image", arch, "tar.gz"), tool))
		} else {
			err = r.pack(ctx, format, arch, files)
		}
		if err != nil {
			return fmt.Errorf("make the %s for %s: %w", format, arch, err)
		}
	}
	return nil
}

func (r *release) fileName(product, arch, extension string) string {
	return filepath.Join(r.staged, fmt.Sprintf("%s-%s-linux-%s.%s", product, cmp.Or(r.version, "devel"), arch, extension))
}

func writeTarball(name string, files tree.Tree) error {
	out, err := os.Create(name)
	if err != nil {
		return err
	}
	zipper := gzip.NewWriter(out)
	return errors.Join(files.WriteTar(zipper), zipper.Close(), out.Close())
}
