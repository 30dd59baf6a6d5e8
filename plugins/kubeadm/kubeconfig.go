package kubeadm

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// trustAll gives kubeadm's kubeconfigs every CA of a bundle, of which it takes only the first.
func (s stage) trustAll() error {
	bundle, encoded := []byte(heldCA(s.Host)), base64.StdEncoding.EncodeToString
	for _, c := range credentials() {
		if !c.isKubeconfig() || c.file == hostKubeconfig {
			continue
		}
		data, err := os.ReadFile(s.Path(c.file))
		if err != nil {
			return err
		}
		config, err := bootstrap.ParseKubeconfig(data)
		if err != nil {
			return fmt.Errorf("read the %s that kubeadm made: %w", c.file, err)
		}
		text := strings.Replace(string(data), encoded(config.Authority), encoded(bundle), 1)
		if err := os.WriteFile(s.Path(c.file), []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// deriveHostKubeconfig points the super-admin's credentials at this node's own server.
func (s stage) deriveHostKubeconfig() error {
	data, err := os.ReadFile(s.Path(kubernetesDir + "/super-admin.conf"))
	if err != nil {
		return err
	}
	admin, err := bootstrap.ParseKubeconfig(data)
	if err != nil {
		return fmt.Errorf("read the super-admin.conf that kubeadm made: %w", err)
	}
	encoded := base64.StdEncoding.EncodeToString
	data, err = bootstrap.MarshalKubeconfig(
		sdk.Object{"server": fmt.Sprint("https://127.0.0.1:", apiPort), "certificate-authority-data": encoded(admin.Authority)},
		sdk.Object{"client-certificate-data": encoded(admin.Certificate), "client-key-data": encoded(admin.Key)})
	if err != nil {
		return err
	}
	return s.WriteFile(hostKubeconfig, data, 0o600)
}
