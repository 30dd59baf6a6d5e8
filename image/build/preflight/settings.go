package preflight

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"keelson.dev/keelson/sdk"
)

const (
	controllerManager = "kube-controller-manager"
	scheduler         = "kube-scheduler"
	kubelet           = "kubelet"
	kubeProxy         = "kube-proxy"
	containerd        = "containerd"
	// impossibleFile is a file that cannot be. A program that fails on it has taken its settings, and done nothing yet.
	impossibleFile = "/dev/null/keelson-preflight"
)

// check is one way of showing settings to a program.
type check struct {
	program, what string
	settings      []setting
	// args may write a config file.
	args func(box *sandbox, settings []setting) ([]string, error)
}

func (ch *checker) checks() []check {
	var checks []check
	for _, program := range []string{etcd, apiServer, controllerManager, scheduler, kubelet, kubeProxy} {
		checks = append(checks, check{program, "flags", ch.tables.flags(program), onlyParse})
	}
	return append(checks,
		check{controllerManager, "settings", inside(ch.tables.flags(controllerManager)), untilKubeconfig},
		check{scheduler, "settings", inside(ch.tables.flags(scheduler)), untilKubeconfig},
		check{kubelet, "settings", ch.tables.kubeletSettings(), kubeletArgs},
		check{kubeProxy, "settings", ch.tables.fields("kube_proxy"), kubeProxyArgs},
		check{containerd, "settings", ch.tables.containerdSettings(), containerdArgs},
	)
}

// checkSettings adds to the problems found so far. It asks a program only if the board has settings for it.
func (ch *checker) checkSettings(ctx context.Context, checks []check, problems sdk.Problems) (sdk.Problems, error) {
	for _, c := range checks {
		if c.settings = notRefused(c.settings, problems); len(c.settings) == 0 {
			continue
		}
		found, err := ch.answer(ctx, query{
			doing: fmt.Sprintf("checking the %s of %s", c.what, c.program), programs: []string{c.program},
			input: []any{c.what, c.settings}, run: c.run,
		})
		if err != nil {
			return nil, err
		}
		problems = append(problems, found.Problems...)
	}
	return problems, nil
}

// notRefused leaves out the settings that have been refused already.
func notRefused(settings []setting, problems sdk.Problems) []setting {
	return slices.DeleteFunc(slices.Clone(settings), func(s setting) bool {
		return slices.ContainsFunc(problems, func(p sdk.Problem) bool { return slices.Equal(p.Path, s.Key) })
	})
}

// ignored matches a program's warning that it drops a setting, which is then a misspelt one.
var ignored = regexp.MustCompile(`unknown field \\?"([^"\\]+)|` +
	`Ignoring unknown key in TOML.* key="?([^"=]+?)(?:"| \w+=|\n)`)

func (c check) run(ctx context.Context, box *sandbox, _ resultCache) (v result, err error) {
	ask := func(ctx context.Context, settings []setting) (string, error) {
		args, err := c.args(box, settings)
		if err != nil {
			return "", err
		}
		output, ok, err := box.run(ctx, c.program, args...)
		if match := ignored.FindStringSubmatch(output); match != nil {
			return fmt.Sprintf("it has no setting %s", strings.ReplaceAll(match[1]+match[2], " ", ".")), err
		}
		if complaint := exitReason(output); !ok && !strings.Contains(complaint, impossibleFile) {
			return complaint, err
		}
		return "", err
	}
	v.Problems, err = findRefused(ctx, c.program, c.settings, ask)
	return v, err
}

// onlyParse is safe with any flag.
func onlyParse(_ *sandbox, flags []setting) ([]string, error) {
	return append(argsOf(flags), "--version"), nil
}

func untilKubeconfig(_ *sandbox, flags []setting) ([]string, error) {
	return append(argsOf(flags), "--secure-port=0", "--kubeconfig="+impossibleFile), nil
}

func kubeProxyArgs(box *sandbox, settings []setting) ([]string, error) {
	config := fieldsOf(settings)
	config.Merge(sdk.Object{"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration"})
	file, err := box.writeJSON("kube-proxy.json", config)
	return []string{"--config=" + file, "--write-config-to=" + box.path("kube-proxy.out")}, err
}

func (t tables) containerdSettings() []setting {
	given := fields([]string{"plugins", "node", containerd}, t.node.Object(containerd))
	settings := slices.Concat(t.contributedToContainerd, given)
	// Its imports are files of the device.
	return slices.DeleteFunc(settings, func(s setting) bool { return s.Field[0] == "imports" })
}

func containerdArgs(box *sandbox, settings []setting) ([]string, error) {
	config := fieldsOf(settings)
	config.Merge(sdk.Object{"version": 3, "imports": []string{}})
	content, err := toml.Marshal(config)
	if err != nil {
		return nil, err
	}
	file, err := box.write("containerd.toml", content)
	return []string{"--config=" + file, "config", "dump"}, err
}

func (s *sandbox) writeJSON(name string, documents ...sdk.Object) (string, error) {
	var texts []string
	for _, document := range documents {
		text, err := json.Marshal(document)
		if err != nil {
			return "", err
		}
		texts = append(texts, string(text))
	}
	return s.write(name, []byte(strings.Join(texts, "\n---\n")))
}
