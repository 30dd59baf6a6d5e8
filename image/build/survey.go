package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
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

// needs is what the board's components must find on the device.
type needs struct {
	images, modules, services []string
	programs, writable        []string
	// complete is false if some plugin could not say.
	complete bool
}

// survey validates the board with its own plugins, and asks what they need.
func (b *builder) survey(ctx context.Context) (needs, error) {
	root := filepath.Join(b.scratch, "root")
	files, err := b.surveyFiles(ctx)
	if err != nil {
		return needs{}, err
	}
	if err := files.WriteDir(root); err != nil {
		return needs{}, err
	}
	snapshot, err := catalog.Survey(ctx, root, b.config, plugins.Options{
		Dir: filepath.Join(root, catalog.PluginDir), Log: hclog.NewNullLogger(), Workstation: true,
		Timing: plugins.Timing{Start: startLimit, Probe: startLimit},
	})
	if err != nil {
		return needs{}, err
	}
	// In the lab the node itself is the judge.
	if err = snapshot.Err(); err == nil && !b.lenient {
		err = b.preflight(ctx, root, snapshot)
	}
	if err == nil {
		b.likely, err = b.operatorImages(snapshot)
	}
	return needsOf(snapshot), b.tolerate(b.inUsersTerms(err))
}

// needsOf goes by the board's role, but not by hardware: the plugins saw none here.
func needsOf(snapshot *catalog.Snapshot) needs {
	var descriptions []graph.Description
	for _, name := range slices.Sorted(maps.Keys(snapshot.Plugins)) {
		components := slices.Clone(snapshot.Plugins[name].Components)
		for i := range components {
			components[i].NotApplicable = ""
		}
		descriptions = append(descriptions, graph.Description{Plugin: name, Components: components, BestEffort: !snapshot.Config.Plugins[name].Required})
	}
	n := needs{complete: snapshot.Err() == nil}
	for _, node := range graph.Build(descriptions, snapshot.Config.Board.Node.Role).Nodes {
		if node.NotApplicable == "" {
			n.images, n.modules, n.services = union(n.images, node.Images), union(n.modules, node.Modules), union(n.services, node.Services)
			n.programs, n.writable = union(n.programs, node.Requires.Programs), union(n.writable, node.Requires.Writable)
		}
	}
	return n
}

func union(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// surveyFiles is the device as far as plugins read it, with programs that run on this machine.
func (b *builder) surveyFiles(ctx context.Context) (tree.Tree, error) {
	files := merge(b.parts.programs.Below(path.Dir(k3srelease.ImageList)), b.parts.manifests, b.parts.board)
	files.Delete(osimage.ArchiveDir)
	added := files.Below(catalog.PluginDir)
	files.Delete(catalog.PluginDir)
	for name, keys := range b.config.Plugins {
		dest := path.Join(catalog.PluginDir, name)
		node, isAdded := added[dest]
		switch {
		case !keys.Enabled:
		case isAdded && b.lenient && b.settings.Plugins[name] == "":
			delete(b.config.Plugins, name) // `lab up --add` is for what is to run inside the node only
			files.Text(dest, "")
		case isAdded && node.Source == "":
			files[dest] = node
		case isAdded || slices.Contains(b.firstParty, name):
			if err := b.tolerate(b.stagePlugin(ctx, files, name, cmp.Or(node.Source, b.parts.keelson[pluginsPath].Source))); err != nil {
				return nil, err
			}
		default:
			b.offerAllPlugins(files)
		}
	}
	return files, b.stageKubeadm(ctx, files)
}

// offerAllPlugins lets the error about a misspelt plugin suggest the right name.
func (b *builder) offerAllPlugins(files tree.Tree) {
	for _, name := range slices.Concat(b.firstParty, slices.Collect(maps.Keys(b.settings.Plugins))) {
		if !b.wants(name) {
			files.Text(path.Join(catalog.PluginDir, name), "")
		}
	}
}

func (b *builder) stagePlugin(ctx context.Context, files tree.Tree, name, file string) error {
	keys := b.config.Plugins[name]
	digest, err := b.cache.FileDigest(ctx, file)
	if err != nil {
		return err
	}
	if keys.SHA256 != "" && keys.SHA256 != digest {
		return fmt.Errorf("plugin %s: %s has checksum %s, but plugins.%[1]s.sha256 pins %[4]s; correct one of them", name, file, digest, keys.SHA256)
	}
	// Neither would be the plugin's own under an emulator.
	keys.SHA256, keys.MemoryLimit = "", 0
	b.config.Plugins[name] = keys
	return b.stageProgram(files, path.Join(catalog.PluginDir, name), file)
}

// stageKubeadm gives the engine its kubeadm, which names the control plane's
// images. They have the same names for every architecture.
func (b *builder) stageKubeadm(ctx context.Context, files tree.Tree) error {
	if !b.wants(kubeadm) {
		return nil
	}
	options := b.programOptions()
	if options.Dir == "" {
		options.Arch = runtime.GOARCH
	}
	store, err := programs.NewStore(b.cache, options)
	if err != nil {
		return err
	}
	paths, err := store.Get(ctx, kubeadm)
	if err != nil {
		return err
	}
	return b.stageProgram(files, "/usr/local/bin/"+kubeadm, paths[kubeadm])
}

// inUsersTerms has an error name the user's own files, not their copies.
func (b *builder) inUsersTerms(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	var pairs []string
	for _, name := range slices.Backward(b.parts.board.Paths()) { // the longer of two names first
		if source := b.parts.board[name].Source; source != "" {
			pairs = append(pairs, name, source)
		}
	}
	onDevice := strings.NewReplacer(filepath.Join(b.scratch, "root"), "", filepath.Join(b.scratch, "config"), "").Replace(err.Error())
	return errors.New(strings.NewReplacer(pairs...).Replace(onDevice))
}
