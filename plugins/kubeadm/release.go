package kubeadm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/manifest"
)

// release is the image's kubeadm. It is empty where there is none that can
// run, as on a workstation.
type release struct {
	program string
	version string
	number  addon.Version
	// images contains full names by their last part, such as "etcd".
	images map[string]string
	// steps are the minor versions on the way to this one, oldest first.
	steps []release
}

func (r release) imagesOf(programs ...string) []string {
	var images []string
	for _, program := range programs {
		if image := r.images[program]; image != "" {
			images = append(images, image)
		}
	}
	return images
}

func findProgram(setup *sdk.Setup) string {
	for _, dir := range []string{"/usr/local/bin", "/usr/bin", "/usr/local/sbin", "/usr/sbin", "/opt/bin", "/bin"} {
		if _, err := os.Stat(setup.Path(dir + "/kubeadm")); err == nil {
			return setup.Path(dir + "/kubeadm")
		}
	}
	return ""
}

// askRelease also has kubeadm check the board's settings, at no further cost.
func (d *driver) askRelease(ctx context.Context, setup *sdk.Setup) (release, error) {
	program := findProgram(setup)
	if program == "" {
		return release{}, nil
	}
	r, warnings, err := d.askProgram(ctx, program)
	if problems := fieldProblems(warnings); len(problems) > 0 {
		return release{}, problems
	} else if err != nil {
		return release{}, err
	}
	r.steps, err = d.askSteps(ctx, setup)
	return r, err
}

func (d *driver) askProgram(ctx context.Context, program string) (_ release, warnings string, _ error) {
	r := release{program: program, images: map[string]string{}}
	version, _, err := run(r.command(ctx, "version", "--output=short"))
	if errors.Is(err, syscall.ENOEXEC) {
		return release{}, "", nil // built for another kind of processor
	} else if err != nil {
		return release{}, "", err
	}
	r.version = strings.TrimSpace(version)
	if r.number, err = addon.ParseVersion(r.version); err != nil {
		return release{}, "", fmt.Errorf("ask %s for its version: %w", r.program, err)
	}

	documents, err := manifest.Marshal(d.documents(r.version, exampleNodeInfo())...)
	if err != nil {
		return release{}, "", err
	}
	list := r.command(ctx, "config", "images", "list", "--config=/dev/stdin")
	list.Stdin = bytes.NewReader(documents)
	images, warnings, err := run(list)
	for image := range strings.FieldsSeq(images) {
		name, _, _ := strings.Cut(path.Base(image), ":")
		r.images[name] = image
	}
	return r, warnings, err
}

// command gives kubeadm no PATH, so that it finds no init system to drive, and
// no proxy to copy into the pods.
func (r release) command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, r.program, args...)
	command.Env = []string{"PATH=/nonexistent"}
	return command
}

func run(command *exec.Cmd) (stdout, stderr string, err error) {
	var out, errOut strings.Builder
	command.Stdout, command.Stderr = &out, &errOut
	if err := command.Run(); err != nil {
		words := slices.DeleteFunc(slices.Clone(command.Args[1:]), func(arg string) bool {
			return strings.HasPrefix(arg, "-")
		})
		return "", errOut.String(), fmt.Errorf("kubeadm %s: %s (%w)",
			strings.Join(words, " "), complaint(errOut.String()), err)
	}
	return out.String(), errOut.String(), nil
}

var noise = regexp.MustCompile(`(?m)^([IW]\d{4} |To see the stack trace).*$|^error: `)

func complaint(stderr string) string {
	return strings.Join(strings.Fields(noise.ReplaceAllString(stderr, "")), " ")
}

var (
	unknownField = regexp.MustCompile(`unknown field "([^"]+)"`)
	wrongType    = regexp.MustCompile(`cannot unmarshal (\w+).* into Go struct field \w+\.(\S+) of type (\S+)`)
)

// fieldProblems picks out the fields that kubeadm would drop with only a warning.
func fieldProblems(warnings string) sdk.Problems {
	var problems sdk.Problems
	for _, table := range []struct{ key, kind string }{{"kubelet", kubeletKind}, {"kube_proxy", kubeProxyKind}} {
		line := regexp.MustCompile(`Kind:"` + table.kind + `"}: .*`).FindString(warnings)
		for _, match := range unknownField.FindAllStringSubmatch(line, -1) {
			problems.Add(table.key+"."+match[1], "is not a field of this version's %s", table.kind)
		}
		if match := wrongType.FindStringSubmatch(line); match != nil {
			problems.Add(table.key+"."+match[2], "must be of type %s, not %s", match[3], match[1])
		}
	}
	return problems
}
