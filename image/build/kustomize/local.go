package kustomize

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/konfig"
)

// The library has no switch for the network, so each file is looked through before the library sees it.
var (
	// loading matches the fields, of a kustomization or a built-in plugin's config, that name something to load.
	loading = regexp.MustCompile(`(?i)^(resources|bases|components|crds|configurations|generators|transformers|` +
		`validators|patchesStrategicMerge|paths?|files|envs?|targetFilePath)$`)
	// remote matches what it would download or clone. A generator's file may follow a key and "=".
	remote = regexp.MustCompile(`(?i)^([\w.-]+=)?([a-z]+://|git::|[a-z][a-z0-9-]*@|github\.com[/:])`)
)

// checkLocal returns an error that begins with a line's number. A syntax error is the library's to report.
func checkLocal(content []byte, isKustomization bool) error {
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		if decoder.Decode(&document) != nil {
			return nil
		}
		var head struct {
			APIVersion string `yaml:"apiVersion"`
		}
		_ = document.Decode(&head) // a patch may be a list
		if isKustomization || head.APIVersion == konfig.BuiltinPluginApiVersion {
			if err := checkNode(&document, ""); err != nil {
				return err
			}
		}
	}
}

// checkNode looks through the value of a field.
func checkNode(node *yaml.Node, field string) error {
	if node.Kind == yaml.AliasNode && loading.MatchString(field) {
		return checkEntries(append([]*yaml.Node{node.Alias}, node.Alias.Content...), field)
	}
	if strings.EqualFold(field, "helmCharts") && len(node.Content) > 0 {
		return fmt.Errorf("%d: helmCharts would run Helm; name the chart under [build.charts] instead", node.Line)
	}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode {
			if i%2 == 0 {
				continue
			}
			field = node.Content[i-1].Value
		}
		if err := checkNode(child, field); err != nil {
			return err
		}
	}
	return checkEntries([]*yaml.Node{node}, field)
}

func checkEntries(entries []*yaml.Node, field string) error {
	for _, entry := range entries {
		if entry.Kind != yaml.ScalarNode || !loading.MatchString(field) {
			continue
		}
		// An entry may also be a whole config. The address is not shown, since it may contain a token.
		if remote.MatchString(entry.Value) || checkLocal([]byte(entry.Value), false) != nil {
			return fmt.Errorf("%d: %s names a URL or a Git repository, and a build reads only local files; "+
				"copy it beside the kustomization, as `kustomize localize` does", entry.Line, field)
		}
	}
	return nil
}
