package assetdir

import (
	"crypto/rand"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

// encryptionFile is not named like the policy's files, which may be replaced by those of another render.
const encryptionFile = "encryption.yaml"

// newEncryptionConfig has a new key. It also reads Secrets in the clear, which an external etcd may hold.
func newEncryptionConfig() ([]byte, error) {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // it never fails
	box := sdk.Object{"keys": []sdk.Object{{"name": "keelson", "secret": key}}}
	providers := []sdk.Object{{"secretbox": box}, {"identity": sdk.Object{}}}
	return manifest.Marshal(sdk.Object{
		"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration",
		"resources": []sdk.Object{{"resources": []string{"secrets"}, "providers": providers}},
	})
}
