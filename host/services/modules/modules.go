// Package modules loads kernel modules.
package modules

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"keelson.dev/keelson/sdk"
)

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`)

// Loader loads modules with modprobe, which knows their dependencies and options.
type Loader struct {
	// Root is the folder that stands for "/". modprobe is taken from there too.
	Root string
}

// Load has each module in the kernel, and names the first that cannot be.
func (l Loader) Load(ctx context.Context, names []string) error {
	for _, name := range names {
		if !validName.MatchString(name) {
			return sdk.Permanent(fmt.Errorf("%q cannot name a kernel module", name))
		}
		if !l.Present(name) {
			if err := l.modprobe(ctx, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// Present says whether the kernel has a module. It also knows the built-in ones
// that a kernel with no module folder shows only as filesystems or sysctls.
func (l Loader) Present(name string) bool {
	name = strings.ReplaceAll(name, "-", "_")
	if l.exists("sys/module/"+name) || (name == "br_netfilter" && l.exists("proc/sys/net/bridge")) {
		return true
	}
	filesystems, _ := os.ReadFile(l.path("proc/filesystems")) // without it, modprobe decides
	return strings.Contains(string(filesystems), "\t"+name+"\n")
}

func (l Loader) modprobe(ctx context.Context, name string) error {
	for _, dir := range []string{"usr/sbin", "sbin", "usr/bin", "bin"} {
		if !l.exists(dir + "/modprobe") {
			continue
		}
		output, err := exec.CommandContext(ctx, l.path(dir+"/modprobe"), name).CombinedOutput()
		if _, refused := errors.AsType[*exec.ExitError](err); refused && ctx.Err() == nil {
			return sdk.Permanent(fmt.Errorf("kernel module %s is missing or does not load (%s): add it to the image's kernel",
				name, strings.Join(strings.Fields(string(output)), " ")))
		} else if err != nil {
			return fmt.Errorf("load kernel module %s: %w", name, err)
		}
		return nil
	}
	return sdk.Permanent(fmt.Errorf(
		"kernel module %s is not loaded and the image has no modprobe: add kmod, or build the module in", name))
}

func (l Loader) path(path string) string { return filepath.Join("/", l.Root, path) }

func (l Loader) exists(path string) bool {
	_, err := os.Stat(l.path(path))
	return err == nil
}
