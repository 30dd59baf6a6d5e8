package k3s

import (
	"context"
	"regexp"

	"keelson.dev/keelson/plugins/internal/etcd"
)

const secretsFolder = "/registry/secrets"

// underOwnKey matches a value that is encrypted with a key that k3s has made, and not with one of the board's.
var underOwnKey = regexp.MustCompile(`^k8s:enc:\w+:v1:(aescbc|secretbox)key`)

// encryptedIn learns from the datastore whether the cluster has secrets-encryption, since an older release
// founds one without, whatever its CA says. Only until there is a Secret to tell by does the record count.
func (r record) encryptedIn(ctx context.Context, member etcd.Client) (bool, error) {
	found, encrypted := false, false
	err := member.Walk(ctx, secretsFolder, func(_ string, value []byte) {
		found, encrypted = true, encrypted || underOwnKey.Match(value)
	})
	return encrypted || (!found && r.Encrypted), err
}
