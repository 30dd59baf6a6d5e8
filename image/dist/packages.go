package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/internal/tree"
)

// nfpm runs as a tool, which keeps its many dependencies out of go.mod.
const nfpm = "github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0"

// recipe is nfpm's config.
type recipe struct {
	Name          string            `json:"name"`
	Arch          string            `json:"arch"`
	Version       string            `json:"version"`
	VersionSchema string            `json:"version_schema"`
	Section       string            `json:"section"`
	Maintainer    string            `json:"maintainer"`
	Description   string            `json:"description"`
	MTime         time.Time         `json:"mtime"`
	Depends       []string          `json:"depends,omitempty"`
	Recommends    []string          `json:"recommends,omitempty"`
	Conflicts     []string          `json:"conflicts,omitempty"`
	Replaces      []string          `json:"replaces,omitempty"`
	Scripts       map[string]string `json:"scripts"`
	Contents      []content         `json:"contents"`
}

type content struct {
	Source string `json:"src,omitempty"`
	Dest   string `json:"dst"`
	Type   string `json:"type,omitempty"`
	Info   struct {
		Mode fs.FileMode `json:"mode"`
	} `json:"file_info"`
}

// fixedDate is every file's, so that the same source gives the same bytes.
func fixedDate() time.Time { return time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC) }

// copyScripts is needed because an apk takes its scripts' dates and modes from the files.
func (r *release) copyScripts(dir string) error {
	from := filepath.Join(r.checkout, "image/dist/scripts")
	entries, err := os.ReadDir(from)
	if err := errors.Join(err, os.CopyFS(dir, os.DirFS(from))); err != nil {
		return err
	}
	for _, entry := range entries {
		file := filepath.Join(dir, entry.Name())
		err = errors.Join(err, os.Chmod(file, 0o755), os.Chtimes(file, fixedDate(), fixedDate()))
	}
	return err
}

func (r *release) recipe(format, arch, scripts string) recipe {
	p := recipe{
		Name: "keelson", Arch: arch, Version: packageVersion(format, r.version), VersionSchema: "none", Section: "admin",
		Maintainer:  "The Keelson project",
		Description: "Turns a read-only device image into a Kubernetes node",
		MTime:       fixedDate(),
	}
	if format == "apk" {
		p.Depends, p.Replaces = []string{"openrc"}, []string{"containerd-openrc", "kubelet-openrc", "k3s-openrc"}
		p.Scripts = map[string]string{
			"postinstall": scripts + "/apk-post-install", "preremove": scripts + "/apk-pre-deinstall",
		}
		return p
	}
	// Not containerd: Debian 12's is too old, and integrators bring their own.
	p.Depends, p.Recommends = []string{"systemd"}, []string{"containernetworking-plugins", "iptables", "kmod"}
	p.Conflicts = []string{"docker.io", "docker-ce"}
	p.Scripts = map[string]string{
		"postinstall": scripts + "/deb-postinst", "preremove": scripts + "/deb-prerm", "postremove": scripts + "/deb-postrm",
	}
	return p
}

var (
	candidate = regexp.MustCompile(`^(alpha|beta|rc)\.?(\d+)`)
	// afterTag is what git describe adds.
	afterTag = regexp.MustCompile(`(?:^|-)(\d+)-g[0-9a-f]+`)
)

// packageVersion sorts a candidate before its release, and later commits after it.
func packageVersion(format, version string) string {
	parts := releaseName.FindStringSubmatch(cmp.Or(version, "0.0.0"))
	before, after := "~", "+git"
	if format == "apk" {
		before, after = "_", "_git"
	}
	version = parts[1]
	if match := candidate.FindStringSubmatch(parts[2]); match != nil {
		version += before + match[1] + match[2]
	}
	if match := afterTag.FindStringSubmatch(parts[2]); match != nil {
		version += after + match[1]
	}
	return version
}

// place returns where a file goes in a package, or "" if it is the other init system's.
func place(format, name string) string {
	dir, file := path.Dir(name), path.Base(name)
	isUnit := strings.HasPrefix(name, "/usr/lib/systemd/")
	switch {
	case format == "apk" && isUnit, format == "deb" && (dir == "/etc/init.d" || file == "openrc.sh"):
		return ""
	case format == "deb" && dir == "/usr/lib/systemd/system" && !strings.HasPrefix(file, "keelson"):
		// Other packages ship units of these names. Here ours win, whichever is installed first.
		return "/etc/systemd/system/" + file
	case format == "deb" && dir == zshCompletions:
		return "/usr/share/zsh/vendor-completions/" + file
	}
	return name
}

func (r *release) pack(ctx context.Context, format, arch string, files tree.Tree) error {
	root := filepath.Join(r.work, format+"-"+arch)
	p := r.recipe(format, arch, root+"-scripts")
	for _, name := range files.Paths() {
		c := content{Source: filepath.Join(root, name), Dest: place(format, name)}
		c.Info.Mode = files[name].Mode.Perm()
		switch files[name].Mode.Type() {
		case fs.ModeDir:
			c.Source, c.Type = "", "dir"
		case fs.ModeSymlink:
			c.Source, c.Type = files[name].Text, "symlink"
		}
		if c.Dest != "" {
			p.Contents = append(p.Contents, c)
		}
	}
	config, err := json.Marshal(p)
	if err := errors.Join(err, files.WriteDir(root), r.copyScripts(root+"-scripts"),
		os.WriteFile(root+".json", config, 0o644)); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "go", "run", nfpm, "package", "--packager", format,
		"--config", root+".json", "--target", r.fileName("keelson", arch, format))
	cmd.Dir = r.work // nfpm looks for a link's target from here
	return run.Quiet(cmd)
}
