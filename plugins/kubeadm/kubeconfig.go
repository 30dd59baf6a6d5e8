package kubeadm

import (
	"encoding/base64"
	"fmt"
	"os"

	"keelson.dev/keelson/sdk"
	keelson "keelson.dev/keelson/sdk/engine"
)

// deriveHostKubeconfig points the super-admin's credentials at this node's own server.
func (s stage) deriveHostKubeconfig() error {
	data, err := os.ReadFile(s.Path(kubernetesDir + "/super-admin.conf"))
	if err != nil {
		return err
	}
	admin, err := keelson.ParseKubeconfig(data)
	if err != nil {
		return fmt.Errorf("read the super-admin.conf that kubeadm made: %w", err)
	}
	encoded := base64.StdEncoding.EncodeToString
	data, err = keelson.MarshalKubeconfig(
		sdk.Object{"server": fmt.Sprint("https://127.0.0.1:", apiPort), "certificate-authority-data": encoded(admin.Authority)},
		sdk.Object{"client-certificate-data": encoded(admin.Certificate), "client-key-data": encoded(admin.Key)})
	if err != nil {
		return err
	}
	return s.WriteFile(hostKubeconfig, data, 0o600)
}
