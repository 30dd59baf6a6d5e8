package kubeadm

import (
	"bytes"
	"context"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/fileset"
)

const (
	encryptionFlag = "encryption-provider-config"
	// encryptionFile is in the folder that the API server mounts, and that goes with the cluster.
	encryptionFile = pkiDir + "/encryption.yaml"
	// purgedFile names the key under which alone this member's database has stored Secrets
	// since it was last written afresh.
	purgedFile = pkiDir + "/encryption.purged"
	// encryptedPrefix begins a value in etcd, and is followed by the key's name.
	encryptedPrefix = "k8s:enc:secretbox:v1:"
)

// secretsKey encrypts Secrets. It is derived from the key that signs tokens, so
// that whatever carries the authorities carries it too.
type secretsKey struct {
	Name   string `json:"name"`
	Secret []byte `json:"secret"`
}

// readSecretsKeys returns the one to write with first. There are more only during a rotation.
func readSecretsKeys(host *sdk.Host) ([]secretsKey, error) {
	file := path.Join(pkiDir, tokenSigner().key)
	text, err := os.ReadFile(host.Path(file))
	if err != nil {
		return nil, err
	}
	var keys []secretsKey
	for _, block := range pemBlocks(string(text)) {
		secret, err := hkdf.Key(sha256.New, block.Bytes, nil, "keelson.dev secrets in etcd", 32)
		if err != nil {
			return nil, err
		}
		keys = append(keys, secretsKey{"keelson-" + sdk.Fingerprint(secret)[:16], secret})
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s contains no key", file)
	}
	return keys, nil
}

func (k secretsKey) hasEncrypted(value []byte) bool {
	return bytes.HasPrefix(value, []byte(encryptedPrefix+k.Name+":"))
}

// encryptionConfig reads Secrets in the clear and under each key, however it writes them.
func encryptionConfig(keys []secretsKey, encrypt bool) (fileset.File, error) {
	providers := []sdk.Object{{"identity": sdk.Object{}}, {"secretbox": sdk.Object{"keys": keys}}}
	if encrypt {
		providers[0], providers[1] = providers[1], providers[0]
	}
	content, err := manifest.Marshal(sdk.Object{
		"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration",
		"resources": []sdk.Object{{"resources": []string{"secrets"}, "providers": providers}},
	})
	return fileset.File{Path: encryptionFile, Content: content}, err
}

// readEncryption says how the API server is told to write. A file that is missing or damaged does not tell.
func readEncryption(host *sdk.Host) (encrypts, known bool) {
	content, _ := os.ReadFile(host.Path(encryptionFile))
	box, identity := bytes.Index(content, []byte("- secretbox:")), bytes.Index(content, []byte("- identity:"))
	known = box >= 0 && identity >= 0
	return known && box < identity, known
}

func beginEncrypting(host *sdk.Host, keys []secretsKey) error {
	config, err := encryptionConfig(keys, true)
	if err != nil {
		return err
	}
	return fileset.Write(host, []fileset.File{config})
}

// encryptionFiles keeps the way of writing that the node has. At first it
// encrypts only if no older release could have to read the Secrets.
func encryptionFiles(ctx context.Context, host *sdk.Host) (files []fileset.File, _ error) {
	keys, err := readSecretsKeys(host)
	if err != nil {
		return nil, err
	}
	encrypt, known := readEncryption(host)
	if !known {
		onTrial, trialErr := sdk.OnTrial(ctx, host.Facts)
		own, ownErr := boardEncrypts(ctx, host)
		r, err := readJoinState(ctx, host)
		if err := errors.Join(trialErr, ownErr, err); err != nil {
			return nil, err
		}
		if encrypt = !onTrial && !own && len(r.Peers) == 0; encrypt && !hasEtcdData(host) {
			files = append(files, fileset.File{Path: purgedFile, Content: []byte(keys[0].Name)})
		}
	}
	config, err := encryptionConfig(keys, encrypt)
	return append(files, config), err
}

// boardEncrypts says whether the board gives the API server a config of its own, by a flag or a patch.
func boardEncrypts(ctx context.Context, host *sdk.Host) (bool, error) {
	r, err := readRendered(ctx, host)
	return hasEncryptionFlag(r.Files[apiServer+".yaml"]), err
}

func hasEncryptionFlag(pod string) bool { return strings.Contains(pod, "--"+encryptionFlag+"=") }
