package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk/private/k3srelease"
)

// startLimit allows for an emulated plugin on a busy machine.
const startLimit = 3 * time.Minute

// Needs is what the board's components must find on the device.
type Needs struct {
	// Images are container images, as the components name them.
	Images []string
	// OlderImages are those of Images that an upgrade passes through, by the version of Kubernetes.
	OlderImages map[string][]string
	// Complete is false if some plugin could not say what it needs.
	Complete bool

	modules, services, programs, writable []string
}

// Survey runs the board's plugins on this machine, to validate the config and to set Needs. It may return [Findings].
func (b *Builder) Survey(ctx context.Context) error {
	if b.Needs = (Needs{}); b.Config == nil {
		return nil
	}
	root := b.surveyRoot()
	files, unusablePlugins := b.surveyFiles(ctx)
	if err := b.stageKubeadm(ctx, files); err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(root), files.WriteDir(root)); err != nil {
		return err
	}
	snapshot, err := catalog.Survey(ctx, root, b.Config, plugins.Options{
		Dir: filepath.Join(root, catalog.PluginDir), Log: hclog.NewNullLogger(), Workstation: true,
		Timing: plugins.Timing{Start: startLimit, Probe: startLimit},
	})
	if err != nil {
		return err
	}
	b.snapshot, b.Needs = snapshot, needsOf(snapshot)
	mistakes := snapshot.Err()
	if mistakes == nil {
		b.likely, mistakes = b.operatorImages(snapshot)
	}
	if err := b.addAgent(ctx); err != nil {
		return err
	}
	// An unusable plugin is missing from the survey, whose own error would mislead.
	return findings(cmp.Or(unusablePlugins, b.inUsersTerms(mistakes)))
}

// surveyRoot is what the plugins take for the device's "/".
func (b *Builder) surveyRoot() string { return filepath.Join(b.Scratch, "root") }

// needsOf goes by the board's role, but not by hardware: the plugins saw none here.
func needsOf(snapshot *catalog.Snapshot) Needs {
	var descriptions []graph.Description
	for _, name := range slices.Sorted(maps.Keys(snapshot.Plugins)) {
		components := slices.Clone(snapshot.Plugins[name].Components)
		for i := range components {
			components[i].NotApplicable = ""
		}
		descriptions = append(descriptions, graph.Description{
			Plugin: name, Components: components, BestEffort: !snapshot.Config.Plugins[name].Required,
		})
	}
	n := Needs{Complete: snapshot.Err() == nil}
	for _, node := range graph.Build(descriptions, snapshot.Config.Board.Node.Role).Nodes {
		if node.NotApplicable == "" {
			n.Images = union(n.Images, node.Images)
			n.modules, n.services = union(n.modules, node.Modules), union(n.services, node.Services)
			n.programs, n.writable = union(n.programs, node.Requires.Programs), union(n.writable, node.Requires.Writable)
		}
	}
	return n
}

func union(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// surveyFiles is the device as far as plugins read it, with programs that run on this machine.
// It leaves out the plugins that cannot or may not be run, and names them in the error.
func (b *Builder) surveyFiles(ctx context.Context) (files tree.Tree, unusable error) {
	files = tree.Merge(b.Parts.Programs.Below(path.Dir(k3srelease.ImageList)), b.Parts.Manifests, b.Parts.Board)
	files.Delete(osimage.ArchiveDir)
	added := files.Below(catalog.PluginDir)
	files.Delete(catalog.PluginDir)
	for name, keys := range b.Config.Plugins {
		dest := path.Join(catalog.PluginDir, name)
		node, isAdded := added[dest]
		switch {
		case !keys.Enabled:
		case isAdded && b.RunOnlyDeclaredPlugins && b.Settings.Plugins[name] == "":
			delete(b.Config.Plugins, name)
			files.Text(dest, "")
		case isAdded && node.Source == "":
			files[dest] = node
		case isAdded || slices.Contains(b.firstParty, name):
			program := cmp.Or(node.Source, b.Parts.Keelson[pluginsPath].Source)
			unusable = errors.Join(unusable, b.stagePlugin(ctx, files, name, program))
		default:
			b.offerAllPlugins(files)
		}
	}
	return files, unusable
}

// offerAllPlugins lets the error about a misspelt plugin suggest the right name.
func (b *Builder) offerAllPlugins(files tree.Tree) {
	for _, name := range slices.Concat(b.firstParty, slices.Collect(maps.Keys(b.Settings.Plugins))) {
		if !b.wants(name) {
			files.Text(path.Join(catalog.PluginDir, name), "")
		}
	}
}

func (b *Builder) stagePlugin(ctx context.Context, files tree.Tree, name, file string) error {
	keys := b.Config.Plugins[name]
	digest, err := b.cache.FileDigest(ctx, file)
	if err != nil {
		return err
	}
	if keys.SHA256 != "" && keys.SHA256 != digest {
		return fmt.Errorf("plugin %s: %s has checksum %s, but plugins.%[1]s.sha256 pins %[4]s; correct one of them",
			name, file, digest, keys.SHA256)
	}
	// Neither would be the plugin's own under an emulator.
	keys.SHA256, keys.MemoryLimit = "", 0
	b.Config.Plugins[name] = keys
	return b.stageProgram(files, path.Join(catalog.PluginDir, name), file)
}

// stageKubeadm gives the engine its kubeadm, which names the control plane's
// images. They have the same names for every architecture.
func (b *Builder) stageKubeadm(ctx context.Context, files tree.Tree) error {
	if !b.wants(kubeadm) {
		return nil
	}
	options := ProgramOptions(b.Settings)
	if options.Dir == "" {
		options.Arch = runtime.GOARCH
	}
	program, err := programs.Get(ctx, b.cache, options, kubeadm)
	if err != nil {
		return err
	}
	return b.stageProgram(files, "/usr/local/bin/"+kubeadm, program)
}

// inUsersTerms has an error name the user's own files, not their copies.
func (b *Builder) inUsersTerms(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	var pairs []string
	for _, name := range slices.Backward(b.Parts.Board.Paths()) { // the longer of two names first
		if source := b.Parts.Board[name].Source; source != "" {
			pairs = append(pairs, name, source)
		}
	}
	onDevice := strings.NewReplacer(b.surveyRoot(), "", filepath.Join(b.Scratch, "config"), "").Replace(err.Error())
	return errors.New(strings.NewReplacer(pairs...).Replace(onDevice))
}
