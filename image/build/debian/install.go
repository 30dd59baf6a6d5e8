package debian

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/internal/tree"
)

// anonymize leaves nothing that says where or when the root was made, and no
// identity that every device would share.
const anonymize = `cd "$1" && rm -rf var/lib/dbus/machine-id var/cache/ldconfig/aux-cache etc/apt/sources.list ` +
	`etc/ssh/ssh_host_* etc/iscsi/initiatorname.iscsi &&
for f in machine-id hostname hosts resolv.conf; do rm -f etc/$f && : >etc/$f; done`

// Install returns a folder of the cache with the packages installed. It needs root.
func Install(ctx context.Context, c *cache.Cache, r Request, packages []Package) (string, error) {
	args := r.installArgs()
	inputs := append([]string{}, args...)
	for _, p := range packages {
		inputs = append(inputs, p.SHA256)
	}
	dir, err := c.Get(ctx, cache.Entry{
		Key:   cache.Key("layers/debian", inputs...),
		Doing: fmt.Sprintf("installing %d Debian packages", len(packages)),
		Fill: func(ctx context.Context, dir string) error {
			// Others may not enter, since the root contains set-uid programs.
			if err := os.Chmod(dir, 0o700); err != nil {
				return err
			}
			repository := filepath.Join(dir, "repository")
			if err := writeRepository(ctx, c, repository, packages); err != nil {
				return err
			}
			return errors.Join(install(ctx, args, repository, filepath.Join(dir, "root")), os.RemoveAll(repository))
		},
	})
	return filepath.Join(dir, "root"), err
}

// Installed names the packages in a root.
func Installed(root string) (names []string, err error) {
	status, err := os.ReadFile(filepath.Join(root, "var/lib/dpkg/status"))
	for line := range strings.Lines(string(status)) {
		if name, ok := strings.CutPrefix(line, "Package: "); ok {
			names = append(names, strings.TrimSpace(name))
		}
	}
	return names, err
}

func (r Request) installArgs() []string {
	args := []string{
		"--mode=root", "--format=directory", "--variant=essential", "--architectures=" + r.Arch,
		"--include=" + strings.Join(r.wanted(), ","), "--dpkgopt=force-unsafe-io",
		"--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-include=/usr/share/doc/*/copyright",
		"--dpkgopt=path-exclude=/usr/share/locale/*", "--dpkgopt=path-exclude=/usr/share/man/*/*",
	}
	if r.Setup != "" {
		args = append(args, "--setup-hook="+r.Setup)
	}
	if r.Customize != "" {
		args = append(args, "--customize-hook="+r.Customize)
	}
	for _, service := range r.Disabled {
		args = append(args, "--customize-hook="+disable(service))
	}
	return append(args, "--customize-hook="+anonymize, Suite)
}

// disable removes the links by which either init system starts a service.
func disable(service string) string {
	return fmt.Sprintf(`cd "$1" && rm -f etc/systemd/system/*.wants/%[1]s.service `+
		`etc/systemd/system/*.wants/%[1]s.socket etc/rc?.d/[SK]??%[1]s etc/runlevels/*/%[1]s`, service)
}

func install(ctx context.Context, args []string, repository, root string) error {
	escape := strings.NewReplacer("%", "%25", " ", "%20", "#", "%23")
	source := "deb [trusted=yes] copy://" + escape.Replace(repository) + " ./"
	cmd := exec.CommandContext(ctx, "mmdebstrap", append(args, root, source)...)
	cmd.Env = []string{
		"PATH=/usr/sbin:/usr/bin:/sbin:/bin:" + os.Getenv("PATH"), "SOURCE_DATE_EPOCH=" + strconv.Itoa(tree.Epoch),
	}
	// In namespaces of its own, a killed run leaves no mount and no process, and
	// no package's script can reach the network.
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Unshareflags: syscall.CLONE_NEWNS, Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET,
	}
	return explain("install Debian", cmd, "another architecture needs arch-test, "+
		"and qemu-user-static registered with binfmt_misc")
}

// writeRepository makes an apt repository that contains the packages and no others.
func writeRepository(ctx context.Context, c *cache.Cache, dir string, packages []Package) error {
	files, err := Fetch(ctx, c, packages)
	if err != nil {
		return err
	}
	repository, index := tree.Tree{}, new(strings.Builder)
	for i, p := range packages {
		control, err := run.Output(exec.CommandContext(ctx, "dpkg-deb", "--field", files[i]))
		if err != nil {
			return err
		}
		info, err := os.Stat(files[i])
		if err != nil {
			return err
		}
		repository.Link("/"+p.SHA256+".deb", files[i])
		fmt.Fprintf(index, "%sFilename: ./%s.deb\nSHA256: %[2]s\nSize: %d\n\n", control, p.SHA256, info.Size())
	}
	repository.Text("/Packages", index.String())
	repository.Text("/Release", releaseFile(index.String()))
	return repository.WriteDir(dir)
}

func releaseFile(index string) string {
	return fmt.Sprintf("Codename: %s\nDate: Wed, 01 Jan 2025 00:00:00 UTC\nSHA256:\n %x %d Packages\n",
		Suite, sha256.Sum256([]byte(index)), len(index))
}
