package manifests

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// generatedAnnotation lists the generated secrets that an applied Secret contains.
const generatedAnnotation = "keelson.dev/generated"

// secret is made once per cluster, and kept in a Secret that belongs to no set.
// So nothing prunes it, and it outlives its folder and a rollback.
type secret struct {
	name   string
	store  sdk.Ref
	length int
}

func (s site) secret(name string) secret {
	storeName := "keelson-secret." + s.folder + "." + name
	return secret{
		name:   name,
		store:  sdk.Ref{APIVersion: "v1", Kind: "Secret", Namespace: "kube-system", Name: storeName},
		length: cmp.Or(s.spec.Secrets[name].Length, defaultSecretLength),
	}
}

func (s secret) read(ctx context.Context, host *sdk.Host) (string, error) {
	stored, err := host.Kube.Get(ctx, s.store)
	if err != nil {
		return "", fmt.Errorf("read %s: %w", s.store, err)
	}
	value, err := base64.StdEncoding.DecodeString(stored.String("data", "value"))
	if err != nil || len(value) == 0 {
		return "", sdk.Permanent(fmt.Errorf(`%s has nothing under the key "value"; recreate it with a value there`, s.store))
	}
	return string(value), nil
}

func (s secret) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	switch _, err := s.read(ctx, host); {
	case errors.Is(err, sdk.ErrNotFound):
		return sdk.Drifted("%s is missing", s.store), nil
	case err != nil:
		return sdk.Status{}, err
	}
	return sdk.Ready(), nil
}

// ensure makes the secret, unless it exists or has existed: a database that was
// set up with the old one would not take a new one.
func (s secret) ensure(ctx context.Context, host *sdk.Host, users []sdk.Ref) error {
	if _, err := s.read(ctx, host); !errors.Is(err, sdk.ErrNotFound) {
		return err
	}
	for _, ref := range users {
		ref.Namespace = cmp.Or(ref.Namespace, "default")
		user, err := host.Kube.Get(ctx, ref)
		if err != nil && !errors.Is(err, sdk.ErrNotFound) {
			return err
		}
		if slices.Contains(strings.Split(user.String("metadata", "annotations", generatedAnnotation), ","), s.name) {
			return sdk.Permanent(fmt.Errorf(`%s is gone, but %s still contains its value; `+
				`recreate it with that value under the key "value", or delete %[2]s too for a new one`, s.store, ref))
		}
	}
	// Being immutable, it refuses the second of two nodes that make it at once.
	return host.Kube.Apply(ctx, sdk.Object{
		"apiVersion": "v1", "kind": "Secret", "immutable": true,
		"metadata": sdk.Object{"namespace": s.store.Namespace, "name": s.store.Name},
		"data":     sdk.Object{"value": base64.StdEncoding.EncodeToString([]byte(randomText(s.length)))},
	})
}

// randomText is capitals and digits, which need no quoting in a URL, a shell or SQL.
func randomText(length int) string {
	var text strings.Builder
	for text.Len() < length {
		text.WriteString(rand.Text())
	}
	return text.String()[:length]
}
