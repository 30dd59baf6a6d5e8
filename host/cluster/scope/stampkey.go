package scope

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"keelson.dev/keelson/host/cluster/roles"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

// secretsSeparator separates a stamp's hash of the settings from its hash of the secrets.
const secretsSeparator = "-"

// sign adds to a digest's stamp a hash of its secrets, under a key that only control planes can read.
// Other nodes do not vote on a change, and go without.
func (c *Coordinator) sign(ctx context.Context, d digest, duties roles.Duties) (kube.Stamp, error) {
	stamp := d.Stamp
	if len(d.secrets) == 0 || !duties.Decides {
		return stamp, nil
	}
	key, err := c.stampKey(ctx)
	if err != nil {
		return kube.Stamp{}, err
	}
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write(d.secrets)
	stamp.Config += fmt.Sprintf("%s%.16x", secretsSeparator, mac.Sum(nil))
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
		return "", fmt.Errorf("%s contains no key; delete it, and a new one is made", ref)
	}
	return key, nil
}

// assumeSameSecrets lets a node without the key assume that its secrets are those of the inventory.
func (m membership) assumeSameSecrets(own, inventory kube.Stamp) kube.Stamp {
	settings, _, _ := strings.Cut(inventory.Config, secretsSeparator)
	if !m.decides() && own.Config == settings {
		own.Config = inventory.Config
	}
	return own
}
