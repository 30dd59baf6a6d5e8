package doctor

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"keelson.dev/keelson/host/services/modules"
)

// kernel is what can be learnt of the kernel. A nil map is not known.
type kernel struct {
	root    root
	running bool
	// options has those that are built in or modules.
	options map[string]bool
	// modules says of each whether it is built in.
	modules map[string]bool
}

func findKernel(target Target) (kernel, error) {
	k := kernel{root: root(target.Root), running: target.Running}
	release := "*"
	if k.running {
		release = strings.TrimSpace(k.root.read("/proc/sys/kernel/osrelease"))
	}
	configs := []string{"/proc/config.gz"}
	if dirs := k.root.list(release, "/lib/modules", "/usr/lib/modules"); len(dirs) > 0 {
		dir := dirs[len(dirs)-1]
		release, k.modules, configs = path.Base(dir), k.readModules(dir), append(configs, dir+"/config")
	}
	if target.KernelConfig != "" {
		var err error
		if k.options, err = readOptions(target.KernelConfig); err != nil {
			return k, fmt.Errorf("read the kernel's config: %w", err)
		}
	}
	for _, file := range append(configs, k.root.list("config-"+release, "/boot")...) {
		if k.options == nil {
			k.options, _ = readOptions(k.root.file(file)) // a finding says if there is none
		}
	}
	return k, nil
}

func readOptions(file string) (map[string]bool, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	if plain, err := gzip.NewReader(bytes.NewReader(content)); err == nil {
		if content, err = io.ReadAll(plain); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	options := map[string]bool{}
	for line := range strings.Lines(string(content)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if strings.HasPrefix(name, "CONFIG_") && (value == "y" || value == "m") {
			options[name] = true
		}
	}
	if len(options) == 0 {
		return nil, fmt.Errorf("%s sets no CONFIG_ option; give the .config of the kernel's build", file)
	}
	return options, nil
}

func (k kernel) readModules(dir string) map[string]bool {
	found := map[string]bool{}
	for index, builtIn := range map[string]bool{"modules.dep": false, "modules.builtin": true} {
		for line := range strings.Lines(k.root.read(dir + "/" + index)) {
			file, _, _ := strings.Cut(line, ":")
			name, _, _ := strings.Cut(path.Base(file), ".ko")
			found[moduleKey(name)] = builtIn
		}
	}
	return found
}

func moduleKey(name string) string { return strings.ReplaceAll(name, "-", "_") }

func (k kernel) checkOption(alternatives string) *Finding {
	if k.options == nil {
		return unknown("give the kernel's .config with --kernel-config, or build it with CONFIG_IKCONFIG_PROC",
			"the kernel's options: there is no /proc/config.gz and no /boot/config-*")
	}
	for name := range strings.SplitSeq(alternatives, "|") {
		if k.options[name] {
			return nil
		}
	}
	return problem("build the kernel with it", "the kernel lacks %s", either(alternatives))
}

func (k kernel) checkModule(name string) *Finding {
	builtIn, listed := k.modules[moduleKey(name)]
	switch {
	case builtIn, k.running && modules.Loader{Root: string(k.root)}.Present(name):
		return nil
	case listed:
		return k.root.checkProgram("modprobe")
	case k.modules == nil && !k.running:
		return unknown("add the kernel's modules to the root, or run keelson doctor on the device",
			"the kernel's modules: there is no /lib/modules")
	}
	return problem("build it in, or add it to /lib/modules and run depmod", "the kernel module %s is missing", name)
}
