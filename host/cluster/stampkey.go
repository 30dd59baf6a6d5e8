package cluster

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

// secretsMark parts a stamp's hash of the settings from its hash of the secrets.
const secretsMark = "-"

// Stamp adds to a digest's stamp a hash of its secrets, under a key that only control planes can read.
// Other nodes have no say in a change, and go without.
func (c *Coordinator) Stamp(ctx context.Context, digest Digest, role sdk.Role) (kube.Stamp, error) {
	stamp := digest.Stamp
	if len(digest.secrets) == 0 || role != sdk.ControlPlane {
		return stamp, nil
	}
	key, err := c.stampKey(ctx)
	if err != nil {
		return kube.Stamp{}, err
	}
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write(digest.secrets)
	stamp.Config += fmt.Sprintf("%s%.16x", secretsMark, mac.Sum(nil))
	return stamp, nil
}

// stampKey makes the key if it is missing. A new one changes the stamps of all control planes alike.
func (c *Coordinator) stampKey(ctx context.Context) (string, error) {
	ref := sdk.Ref{APIVersion: "v1", Kind: "Secret", Namespace: "kube-system", Name: "keelson-stamp-key"}
	secret, err := c.api.Get(ctx, ref)
	if errors.Is(err, sdk.ErrNotFound) {
		// Being immutable, it refuses the second of two nodes that make it at once.
		refusal := c.api.Apply(ctx, sdk.Object{
			"apiVersion": ref.APIVersion, "kind": ref.Kind, "immutable": true,
			"metadata": sdk.Object{"namespace": ref.Namespace, "name": ref.Name},
			"data":     sdk.Object{"key": []byte(rand.Text())},
		})
		if secret, err = c.api.Get(ctx, ref); err != nil {
			err = errors.Join(refusal, err)
		}
	}
	if err != nil {
		return "", fmt.Errorf("read %s: %w", ref, err)
	}
	key := secret.String("data", "key")
	if key == "" {
		return "", fmt.Errorf("%s holds no key; delete it, and a new one is made", ref)
	}
	return key, nil
}

// asFarAsKnown has a node without the key take the record's secrets for its own.
func (r roll) asFarAsKnown(own, record kube.Stamp) kube.Stamp {
	settings, _, _ := strings.Cut(record.Config, secretsMark)
	if r.self.Role != sdk.ControlPlane && own.Config == settings {
		own.Config = record.Config
	}
	return own
}
