package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

const (
	kubeadm      = "kubeadm"
	kubeletPatch = "kubeletconfiguration"
)

// checkStaticPods has kubeadm make the control plane's pods with the board's
// patches. What those add is then checked with the board's other settings and objects.
func (ch *checker) checkStaticPods(ctx context.Context) (sdk.Problems, error) {
	t := &ch.tables
	var patches []setting
	for i, patch := range t.engine.Objects("patches") {
		key := t.key("patches", strconv.Itoa(i))
		patches = append(patches, setting{Key: key, Field: []string{patch.String("target")}, Value: patch})
	}
	needsMount := func(name string) bool { return slices.ContainsFunc(t.flags(name), namesAFile) }
	if t.cluster.Engine != kubeadm || (len(patches) == 0 && !slices.ContainsFunc(programs.StaticPods(), needsMount)) {
		return nil, nil
	}
	given := fields(nil, t.engine.Object(kubelet))
	found, err := ch.answer(ctx, query{
		doing: "making the static pods with kubeadm", programs: []string{kubeadm}, input: []any{patches, given},
		run: func(ctx context.Context, box *sandbox, _ resultCache) (v result, err error) {
			v.Problems, err = findRefused(ctx, kubeadm, patches, func(ctx context.Context, some []setting) (string, error) {
				return renderPods(ctx, box, some, kubeletConfig(given))
			})
			if err == nil {
				v.Rendered, err = readRendered(box)
			}
			return v, err
		},
	})
	if err != nil {
		return nil, err
	}
	t.notePatched(notRefused(patches, found.Problems), found.Rendered)
	for _, name := range programs.StaticPods() {
		pod := found.Rendered[name]
		found.Problems = append(found.Problems, unmounted(name, pod, t.flags(name))...)
		if i := slices.IndexFunc(patches, func(p setting) bool { return p.name() == name }); i >= 0 {
			ch.board.Addons = append(slices.Clip(ch.board.Addons), Addon{Objects: []sdk.Object{pod}, Key: patches[i].Key})
		}
	}
	return found.Problems, nil
}

func renderPods(ctx context.Context, box *sandbox, patches []setting, config sdk.Object) (complaint string, err error) {
	const dir = "patches"
	err = box.emptyFolder(dir)
	for _, p := range patches {
		patch := sdk.Object(asMap(p.Value))
		index, _ := strconv.Atoi(p.Key[len(p.Key)-1]) // it was made from one
		name := fmt.Sprintf("%s/%s%04d+%s.yaml", dir, p.name(), index, cmp.Or(patch.String("type"), "strategic"))
		_, writeErr := box.write(name, []byte(patch.String("patch")))
		err = errors.Join(err, writeErr)
	}
	version, _, versionErr := box.run(ctx, kubeadm, "version", "--output=short")
	const api = "kubeadm.k8s.io/v1beta4"
	file, configErr := box.writeJSON("kubeadm.conf", sdk.Object{
		"apiVersion": api, "kind": "InitConfiguration", "patches": sdk.Object{"directory": box.path(dir)},
		"localAPIEndpoint": sdk.Object{"advertiseAddress": "192.0.2.1"},
		"nodeRegistration": sdk.Object{"name": "node", "criSocket": "unix://" + impossibleFile},
	}, sdk.Object{
		"apiVersion": api, "kind": "ClusterConfiguration", "kubernetesVersion": strings.TrimSpace(version),
	}, config)
	if err := errors.Join(err, versionErr, configErr); err != nil {
		return "", err
	}
	for _, phase := range [][]string{{"kubelet-start"}, {"etcd", "local"}, {"control-plane", "all"}} {
		args := slices.Concat([]string{"init", "phase"}, phase, []string{"--dry-run", "--config=" + file})
		if output, ok, err := box.run(ctx, kubeadm, args...); !ok {
			return exitReason(output), err
		}
	}
	return "", nil
}

// readRendered returns the pods and the kubelet's config, by the names that patches have for them.
func readRendered(box *sandbox) (map[string]sdk.Object, error) {
	rendered := map[string]sdk.Object{}
	for _, name := range append(programs.StaticPods(), kubeletPatch) {
		var object sdk.Object
		text, err := os.ReadFile(box.path(strings.Replace(name, kubeletPatch, "config", 1) + ".yaml"))
		if err == nil {
			err = yaml.Unmarshal(text, &object)
		}
		if err != nil {
			return nil, err
		}
		rendered[name] = object
	}
	return rendered, nil
}

// notePatched takes for a patch's own the flags and fields of its target that its text names.
func (t *tables) notePatched(patches []setting, rendered map[string]sdk.Object) {
	t.patched = map[string][]setting{}
	for _, p := range patches {
		text := sdk.Object(asMap(p.Value)).String("patch")
		for _, container := range manifest.Containers(rendered[p.name()]) {
			for _, arg := range append(container.Strings("command"), container.Strings("args")...) {
				flag, isFlag := parseFlag(p.Key, arg), strings.HasPrefix(arg, "--")
				if isFlag && container.String("name") == p.name() && strings.Contains(text, arg) {
					t.patched[p.name()] = append(t.patched[p.name()], flag)
				}
			}
		}
		for _, field := range fields(nil, rendered[p.name()]) {
			if field.Key = p.Key; p.name() == kubeletPatch && strings.Contains(text, field.Field[0]) {
				t.patched[kubelet] = append(t.patched[kubelet], field)
			}
		}
	}
}

// notRead matches the flags whose path is written to, or is no file's.
var notRead = regexp.MustCompile(`(-dir|-path|-directory|-prefix|log-file|log-outputs)$`)

func namesAFile(flag setting) bool {
	value := fmt.Sprint(flag.Value)
	return strings.HasPrefix(value, "/") && !strings.HasPrefix(value, "/dev/") && !notRead.MatchString(flag.Flag)
}

func unmounted(name string, pod sdk.Object, flags []setting) (problems sdk.Problems) {
	var mounts []string
	for _, container := range manifest.Containers(pod) {
		for _, mount := range container.Objects("volumeMounts") {
			mounts = append(mounts, filepath.Clean(mount.String("mountPath"))+"/")
		}
	}
	for _, flag := range flags {
		file := fmt.Sprint(flag.Value)
		covers := func(mount string) bool { return strings.HasPrefix(filepath.Clean(file)+"/", mount) }
		if namesAFile(flag) && !slices.ContainsFunc(mounts, covers) {
			problems = append(problems, sdk.Problem{Path: flag.Key, Message: fmt.Sprintf(
				"%s would not start: nothing mounts %s in its pod; add a volume with plugins.kubeadm.patches", name, file)})
		}
	}
	return problems
}
