package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/image/build/lockfile"
	"keelson.dev/keelson/image/build/oci"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk"
)

const (
	hostPath    = "/usr/bin/keelson"
	pluginsPath = "/usr/libexec/keelson/keelson-plugins"
)

// addKeelson takes Keelson's files from a checkout or a release, for this init
// system and with a link for each plugin that the board wants, and then the
// files of vendors' plugins, which may not replace them.
func (b *Builder) addKeelson(ctx context.Context, source string) error {
	files, err := b.readKeelson(ctx, source)
	if err != nil {
		return err
	}
	files.Publish()
	b.agent.archive = files[oci.AgentArchive].Source
	notCarried := []string{catalog.PluginDir, "/etc/keelson", "/usr/bin/keelson-image", oci.AgentArchive}
	for _, unwanted := range append(notCarried, foreignInitDirs(b.init())...) {
		files.Delete(unwanted)
	}
	if err := b.recordKeelson(ctx, source, files); err != nil {
		return err
	}
	if b.firstParty, err = ask(ctx, files[pluginsPath].Source, "--list"); err != nil {
		return err
	}
	version, err := ask(ctx, files[hostPath].Source, "--version")
	if err != nil {
		return err
	}
	b.keelsonVersion = version[len(version)-1]
	for _, name := range b.firstParty {
		if b.wants(name) {
			files.Link(path.Join(catalog.PluginDir, name), "../"+path.Base(pluginsPath))
		}
	}
	files.Dir(dropInDir)
	files.Dir(sdk.ManifestsDir)
	files.Link(osimage.EnablingLink(b.init(), "keelson"))
	b.Parts.Keelson = files
	return b.addPluginDists(ctx)
}

func foreignInitDirs(init osimage.Init) []string {
	if init == osimage.OpenRC {
		return []string{"/usr/lib/systemd"}
	}
	return []string{"/etc/init.d", "/etc/conf.d"}
}

func (b *Builder) recordKeelson(ctx context.Context, source string, files tree.Tree) error {
	rest := tree.Merge(files)
	for _, program := range []string{hostPath, pluginsPath} {
		if files[program].Source == "" {
			return fmt.Errorf("%s is neither Keelson's source nor a release: it has no %s", source, program[1:])
		}
		if found, err := osimage.Inspect(files[program].Source); err != nil {
			return err
		} else if found.Arch != b.Settings.Arch {
			return fmt.Errorf("%s has Keelson for %s and the board is %s; give the release for %[3]s",
				source, cmp.Or(found.Arch, "no processor"), b.Settings.Arch)
		}
		input := lockfile.Input{Kind: lockfile.Keelson, Name: path.Base(program)}
		if err := b.recordFile(ctx, input, files[program].Source); err != nil {
			return err
		}
		delete(rest, program)
	}
	if err := b.recordTree(ctx, lockfile.Input{Kind: lockfile.Keelson, Name: "rootfs"}, rest); err != nil {
		return err
	}
	return b.checkPins() // before they are run
}

// ask returns the words that a program prints.
func ask(ctx context.Context, file, option string) ([]string, error) {
	words, err := commandFor(file)
	if err != nil {
		return nil, err
	}
	said, err := run.Output(exec.CommandContext(ctx, words[0], append(words[1:], option)...))
	if err != nil || strings.TrimSpace(said) == "" {
		return nil, errors.Join(fmt.Errorf("%s %s gave no answer", file, option), err)
	}
	return strings.Fields(said), nil
}

func (b *Builder) readKeelson(ctx context.Context, source string) (tree.Tree, error) {
	info, err := os.Stat(source)
	if err != nil {
		return nil, fmt.Errorf("find Keelson's files: %w", err)
	}
	files := tree.Tree{}
	switch {
	case !info.IsDir():
		dir := filepath.Join(b.Scratch, "release")
		if err := os.Mkdir(dir, 0o700); err != nil {
			return nil, err
		}
		if err := run.Quiet(exec.CommandContext(ctx, "tar", "-C", dir, "--force-local", "-xf", source)); err != nil {
			return nil, fmt.Errorf("unpack the release %s: %w", source, err)
		}
		return files, files.Copy("/", dir)
	case exists(filepath.Join(source, "rootfs")):
		return b.readCheckout(ctx, source)
	case exists(filepath.Join(source, hostPath)) && !exists(filepath.Join(source, "proc")):
		return files, files.Copy("/", source)
	}
	return nil, fmt.Errorf("%s is neither Keelson's source nor an unpacked release", source)
}

func (b *Builder) readCheckout(ctx context.Context, checkout string) (tree.Tree, error) {
	files, bin := tree.Tree{}, filepath.Join(checkout, "bin")
	var compile []string
	switch {
	case b.Settings.Arch != runtime.GOARCH || (!b.UseBuiltBinaries && exists(filepath.Join(checkout, "go.mod"))):
		// Each time, since nothing else keeps these up with the source.
		bin, compile = filepath.Join(bin, b.Settings.Arch), []string{"cross", "ARCH=" + b.Settings.Arch}
	case !exists(filepath.Join(bin, "keelson")) || !exists(filepath.Join(bin, "keelson-plugins")):
		compile = []string{"build"}
	}
	if compile != nil {
		cmd := exec.CommandContext(ctx, "make", append([]string{"-C", checkout}, compile...)...)
		if b.offline {
			cmd.Env = append(os.Environ(), "GOPROXY=off")
		}
		if err := b.cache.Step("compiling Keelson for "+b.Settings.Arch, func() error { return run.Quiet(cmd) }); err != nil {
			return nil, err
		}
	}
	b.agent.program = filepath.Join(bin, "keelson-agent")
	files.Program(hostPath, filepath.Join(bin, "keelson"))
	files.Program(pluginsPath, filepath.Join(bin, "keelson-plugins"))
	return files, files.Copy("/", filepath.Join(checkout, "rootfs"))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// FindKeelson returns the source that this program was built in, or the unpacked release that it is part of.
func FindKeelson() (string, error) {
	if checkout, err := osimage.FindCheckout(); err == nil {
		return checkout, nil
	}
	self, _ := os.Executable() // without it there is no release
	if release, found := strings.CutSuffix(self, "/usr/bin/keelson-image"); found && release != "" {
		return release, nil
	}
	return "", errors.New("cannot find Keelson's files; name a release's tarball, or the source, with --keelson")
}
