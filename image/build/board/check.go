package board

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/host/services/images/archive"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/k3srelease"
	"keelson.dev/keelson/sdk/private/settings"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

var (
	validName    = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)
	validPackage = regexp.MustCompile(`^[a-z0-9][a-z0-9+.-]+$`)
	validFolder  = regexp.MustCompile(`^(/[\w.-]+)+$`)
	// GRUB splits the arguments at spaces, and would escape quotes.
	validKernelArg = regexp.MustCompile(`^[^\s'"\\]+$`)
)

// checker checks settings and makes their paths absolute.
type checker struct {
	dir, arch string
	problems  sdk.Problems
}

func (c *checker) add(key []string, format string, args ...any) {
	c.problems = append(c.problems, sdk.Problem{Path: key, Message: fmt.Sprintf(format, args...)})
}

func (c *checker) settings(s *Settings) {
	for name, file := range s.Plugins {
		s.Plugins[name] = c.plugin(name, file)
	}
	for name, dir := range s.Addons {
		s.Addons[name] = c.folder(dir, c.name("addons", name)...)
	}
	for dest, source := range s.Files {
		if !path.IsAbs(dest) || path.Clean(dest) != dest {
			c.add([]string{"files", dest}, "the key must be a clean absolute path on the device, such as /etc/motd")
		}
		s.Files[dest] = c.path(source, "files", dest)
	}
	for name, chart := range s.Charts {
		if _, taken := s.Addons[name]; taken {
			c.add([]string{"charts", name}, "build.addons has a folder of this name; rename one")
		}
		s.Charts[name] = c.chart(chart, c.name("charts", name))
	}
	for name, kustomization := range s.Kustomizations {
		if _, isChart := s.Charts[name]; isChart || s.Addons[name] != "" {
			c.add([]string{"kustomizations", name}, "build.addons or build.charts has an add-on of this name; rename one")
		}
		s.Kustomizations[name] = c.kustomization(kustomization, c.name("kustomizations", name))
	}
	s.K3s = c.k3s(s.K3s)
	if s.Programs.Dir != "" {
		s.Programs.Dir = c.folder(s.Programs.Dir, "programs", "dir")
	}
	c.keys("keys", s.Keys)
	c.keys("channel_keys", s.ChannelKeys)
	c.appKeys(s)
	c.images(s.Images)
	c.os(s.OS)
	c.protections(s)
	c.boot(&s.OS)
}

func (c *checker) name(table, name string) []string {
	key := []string{table, name}
	if !validName.MatchString(name) {
		c.add(key, "needs a name of lower-case letters, digits and dashes")
	}
	return key
}

// plugin returns the program, given either that or the folder that contains it at its device path.
func (c *checker) plugin(name, given string) string {
	key := c.name("plugins", name)
	found := c.path(given, key...)
	info, err := os.Stat(found)
	if given == "" || err != nil {
		return found
	}
	if !info.IsDir() {
		return c.file(given, key...)
	}
	program := filepath.Join(found, catalog.PluginDir, name)
	if info, err := os.Stat(program); err != nil || !info.Mode().IsRegular() {
		c.add(key, "the folder has no program %s; build the plugin, or name its program or its dist folder", program)
	}
	return program
}

func (c *checker) chart(chart Chart, key []string) Chart {
	chart.Chart = c.path(chart.Chart, key[0], key[1], "chart")
	for i, file := range chart.Values {
		chart.Values[i] = c.file(file, key[0], key[1], "values", strconv.Itoa(i))
	}
	if chart.Component != "" {
		chart.Component = c.file(chart.Component, key[0], key[1], "component")
	}
	return chart
}

func (c *checker) kustomization(k Kustomization, key []string) Kustomization {
	k.Path = c.folder(k.Path, key[0], key[1], "path")
	if k.Component != "" {
		k.Component = c.file(k.Component, key[0], key[1], "component")
	}
	return k
}

func (c *checker) keys(list string, files []string) {
	for i, file := range files {
		key, before := []string{list, strconv.Itoa(i)}, len(c.problems)
		files[i] = c.file(file, key...)
		sameName := func(other string) bool { return filepath.Base(other) == filepath.Base(files[i]) }
		if _, err := artifact.ReadPublicKey(files[i]); err != nil && len(c.problems) == before {
			c.add(key, "%v", err)
		} else if slices.ContainsFunc(files[:i], sameName) {
			c.add(key, "another key's file is named %s; rename one", filepath.Base(file))
		}
	}
}

func (c *checker) k3s(k K3s) K3s {
	if k.Version != "" && !k3srelease.VersionForm.MatchString(k.Version) {
		c.add([]string{"k3s", "version"}, `must name a release, such as "v1.34.3+k3s1"`)
	}
	if k.Dir != "" {
		k.Dir = c.folder(k.Dir, "k3s", "dir")
	}
	return k
}

func (c *checker) images(images Images) {
	for i, file := range images.Archives {
		images.Archives[i] = c.path(file, "images", "archives", strconv.Itoa(i))
	}
	for i, ref := range images.Extra {
		if _, err := archive.Normalize(ref); err != nil {
			c.add([]string{"images", "extra", strconv.Itoa(i)}, "%v", err)
		}
	}
}

func (c *checker) os(o OS) {
	for i, name := range o.Packages {
		if !validPackage.MatchString(name) {
			c.add([]string{"os", "packages", strconv.Itoa(i)}, "%q is not the name of a Debian package", name)
		}
	}
	if !validPackage.MatchString(strings.ReplaceAll(o.Kernel, archPlaceholder, c.arch)) {
		c.add([]string{"os", "kernel"}, "%q is neither the name of a Debian package nor %q", o.Kernel, NoKernel)
	}
	for i, arg := range o.KernelArgs {
		if !validKernelArg.MatchString(arg) {
			c.add([]string{"os", "kernel_args", strconv.Itoa(i)}, "must be one argument, with no space, quote or backslash")
		}
	}
	for i, dir := range o.Persistent {
		if !validFolder.MatchString(dir) || path.Clean(dir) != dir {
			c.add([]string{"os", "persistent", strconv.Itoa(i)}, "must be a clean absolute path of a folder, such as /etc/ssh")
		}
	}
	if o.SlotSize%settings.MiB != 0 {
		c.add([]string{"os", "slot_size"}, "must be a whole number of MiB")
	}
}

func (c *checker) path(given string, key ...string) string {
	found := strings.ReplaceAll(given, archPlaceholder, c.arch)
	if !filepath.IsAbs(found) {
		found = filepath.Join(c.dir, found)
	}
	switch _, err := os.Stat(found); {
	case given == "":
		c.add(key, "needs a path")
	case errors.Is(err, fs.ErrNotExist):
		c.add(key, "there is no %s; a relative path starts at the config's folder", found)
	case err != nil:
		c.add(key, "%v", err)
	}
	return found
}

func (c *checker) file(given string, key ...string) string {
	found := c.path(given, key...)
	if info, err := os.Stat(found); given != "" && err == nil && !info.Mode().IsRegular() {
		c.add(key, "%s is not a file", found)
	}
	return found
}

func (c *checker) folder(given string, key ...string) string {
	found := c.path(given, key...)
	if info, err := os.Stat(found); err == nil && !info.IsDir() {
		c.add(key, "%s is not a folder", found)
	}
	return found
}
