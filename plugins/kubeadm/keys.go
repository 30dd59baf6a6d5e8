package kubeadm

import (
	"os"
	"path"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// heldCA is the certificate of the cluster that the disk belongs to, or empty.
func heldCA(host *sdk.Host) string {
	for _, dir := range []string{pkiDir, spareDir} {
		data, _ := os.ReadFile(host.Path(path.Join(dir, clusterCA().public)))
		if _, err := bootstrap.ParseCertificate(string(data)); err == nil {
			return string(data)
		}
	}
	return ""
}

func authoritiesWhole(host *sdk.Host) bool {
	return !slices.ContainsFunc(authorities(), func(a authority) bool { return a.verify(host.Path(pkiDir)) != nil })
}

func authorityFiles() []string {
	var names []string
	for _, a := range authorities() {
		names = append(names, a.key, a.public)
	}
	return names
}

func readAuthorityFiles(host *sdk.Host) (bootstrap.Authorities, error) {
	keys := bootstrap.Authorities{}
	for _, name := range authorityFiles() {
		data, err := os.ReadFile(host.Path(path.Join(pkiDir, name)))
		if err != nil {
			return nil, err
		}
		keys[name] = string(data)
	}
	return keys, nil
}

func installAuthorities(host *sdk.Host, keys bootstrap.Authorities) error {
	for _, name := range authorityFiles() {
		if content := keys[name]; content != "" {
			if err := host.WriteFile(path.Join(pkiDir, name), []byte(content), modeOf(name)); err != nil {
				return err
			}
		}
	}
	return nil
}
