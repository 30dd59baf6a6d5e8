package kubeadm

import (
	"os"
	"path/filepath"
	"slices"

	"keelson.dev/keelson/sdk"
	keelson "keelson.dev/keelson/sdk/engine"
)

// needsDroppedKeys says whether an unpacked snapshot is from the middle of a rotation that has since dropped
// the old authorities. It has the node's CA first, but its Secrets may be under the old key.
func needsDroppedKeys(host *sdk.Host, dir string) bool {
	// Unpacking has verified both.
	signers, _ := os.ReadFile(filepath.Join(dir, "pki", tokenSigner().key))
	bundle, _ := os.ReadFile(filepath.Join(dir, "pki", clusterCA().public))
	held := keelson.KeyIDs(heldCA(host))
	return len(pemBlocks(string(signers))) > 1 &&
		slices.ContainsFunc(keelson.KeyIDs(string(bundle)), func(id string) bool { return !slices.Contains(held, id) })
}
