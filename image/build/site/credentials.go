package site

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/crypto/ssh"

	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/settings"
)

// credentialsSuffix names a device's record of its credentials. Its drop-in cannot be that record: one run with a
// plugin turned off would lose what the device in the field still logs in with.
const credentialsSuffix = ".credentials"

func readCredentials(dir, node string) (pluginValues, error) {
	file := filepath.Join(dir, node+credentialsSuffix)
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return pluginValues{}, nil
	} else if err != nil {
		return nil, err
	}
	var credentials pluginValues
	if json.Unmarshal(data, &credentials) != nil || len(credentials) == 0 {
		return nil, fmt.Errorf("%s is damaged; restore it from a backup, or delete it to give the device new credentials",
			file)
	}
	return credentials, nil
}

func writeCredentials(dir, node string, credentials pluginValues) error {
	if len(credentials) == 0 {
		return nil
	}
	data, err := json.MarshalIndent(credentials, "", "  ")
	if err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(dir, node+credentialsSuffix), append(data, '\n'), 0o600)
}

// credential returns that of an earlier run, or else a new one.
func (v pluginValues) credential(plugin, key string, kind settings.Provision) (secret string, err error) {
	if secret = v[plugin][key]; secret != "" {
		return secret, nil
	}
	if kind == settings.ProvisionPassword {
		secret = rand.Text()
	} else if secret, err = newSSHKey(); err != nil {
		return "", err
	}
	if v[plugin] == nil {
		v[plugin] = map[string]string{}
	}
	v[plugin][key] = secret
	return secret, nil
}

func newSSHKey() (string, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return "", err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return "", err
	}
	return string(pem.EncodeToMemory(block)), nil
}
