//go:build e2e

package main

import (
	"fmt"
	"log"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// The flags that the stand-in knows. Each is in pkg/cli/cmds of k3s's source. k3s
// skips an unknown key; here it is fatal, so that a test notices a misspelt one.
const (
	agentFlags  = "config container-runtime-endpoint kube-proxy-arg kubelet-arg node-ip node-label node-name server token "
	serverFlags = `cluster-cidr cluster-dns cluster-domain cluster-init cluster-reset cluster-reset-restore-path
		disable disable-apiserver
		disable-cloud-controller disable-controller-manager disable-helm-controller disable-network-policy disable-scheduler
		etcd-disable-snapshots flannel-backend kube-apiserver-arg kube-controller-manager-arg
		secrets-encryption service-cidr tls-san`
)

type flags map[string][]string

func (f flags) one(key string) string {
	if values := f[key]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

func (f flags) on(key string) bool { return f.one(key) == "true" }

// readFlags takes the config file, its drop-ins by name, then the command line.
// A later key replaces an earlier one, unless it ends in a plus.
func readFlags(mode string, args []string) flags {
	given, all := flags{"config": {"/etc/rancher/k3s/config.yaml"}}, flags{}
	for _, arg := range args {
		key, value, hasValue := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		if given[key] = []string{value}; !hasValue {
			given[key] = []string{"true"}
		}
	}
	for _, file := range slices.Concat(must(filepath.Glob(given.one("config"))),
		must(filepath.Glob(given.one("config")+".d/*.y*ml"))) {
		var settings map[string]any
		check(yaml.Unmarshal([]byte(read(file)), &settings))
		for key, value := range settings {
			key, adds := strings.CutSuffix(key, "+")
			if !adds {
				all[key] = nil
			}
			values, isList := value.([]any)
			if !isList {
				values = []any{value}
			}
			for _, one := range values {
				all[key] = append(all[key], fmt.Sprint(one))
			}
		}
	}
	for key, values := range given {
		all[key] = append(all[key], values...)
	}
	for key := range all {
		if !slices.Contains(strings.Fields(agentFlags), key) &&
			(mode != "server" || !slices.Contains(strings.Fields(serverFlags), key)) {
			log.Fatalf("k3s %s has no flag %q", mode, key)
		}
	}
	return all
}
