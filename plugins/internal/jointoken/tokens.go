// Package jointoken issues, lists and revokes the bootstrap tokens with which nodes join:
// invitations, and the token of a site's workers.
package jointoken

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

const (
	tokenType = "bootstrap.kubernetes.io/token"
	// acceptedKey turns a token on and off. A revoked one stays, so that no drop-in brings it back.
	acceptedKey   = "usage-bootstrap-authentication"
	expirationKey = "expiration"
	sealedKey     = "authorities"
)

// Group is the group that an engine gives its bootstrap tokens. Its methods
// issue, list and revoke them.
type Group string

// Rights lets the holder of a token find the API servers.
func (g Group) Rights() []sdk.Object {
	const name = "keelson:find-api-servers"
	return []sdk.Object{
		kubeobject.ClusterRoleBinding(name, name, "Group", string(g)),
		kubeobject.New(kubeobject.RBACGroup+"/v1", "ClusterRole", "", name, sdk.Object{"rules": []sdk.Object{{
			"apiGroups": []string{"discovery.k8s.io"}, "resources": []string{"endpointslices"},
			"resourceNames": []string{"kubernetes"}, "verbs": []string{"get"},
		}}}),
	}
}

func secretRef(name string) sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "Secret", Namespace: kubeobject.SystemNamespace, Name: name}
}

func newSecret(name string, fields sdk.Object) sdk.Object {
	return kubeobject.New("v1", "Secret", kubeobject.SystemNamespace, name, fields)
}

func tokenRef(id string) sdk.Ref { return secretRef("bootstrap-token-" + id) }

func invitationName(id string) string { return "keelson-invitation-" + id }

func (g Group) tokenSecret(token bootstrap.Token, purpose, expires string) sdk.Object {
	data := sdk.Object{}
	for key, value := range map[string]string{
		"token-id": token.ID(), "token-secret": token.Secret(), "description": purpose, expirationKey: expires,
		acceptedKey: "true", "auth-extra-groups": string(g),
	} {
		if value != "" {
			data[key] = []byte(value)
		}
	}
	return newSecret(tokenRef(token.ID()).Name, sdk.Object{"type": tokenType, "data": data})
}

// Issue completes a drop-in that has its role, its cluster, its CA and its peers. It leaves the keys
// in the cluster, sealed, so that the drop-in is worth nothing once its token has gone.
func (g Group) Issue(
	ctx context.Context, host *sdk.Host, d bootstrap.DropIn, keys bootstrap.Authorities, expires time.Time,
) (bootstrap.DropIn, error) {
	d.Site.Token, d.Site.Expires = bootstrap.NewToken(), formatTime(expires)
	err := host.Kube.Apply(ctx, g.tokenSecret(d.Site.Token, "an invitation for a "+string(d.Role), d.Site.Expires))
	if err == nil && d.Role != sdk.Worker {
		d.Site.Key, err = deposit(ctx, host, keys, d.Site.Token.ID())
	}
	return d, err
}

func deposit(ctx context.Context, host *sdk.Host, keys bootstrap.Authorities, id string) (key string, err error) {
	sealed, key, err := keys.Seal()
	if err != nil {
		return "", err
	}
	token, err := host.Kube.Get(ctx, tokenRef(id))
	if err != nil {
		return "", err
	}
	name := invitationName(id)
	secret := newSecret(name, sdk.Object{"data": sdk.Object{sealedKey: sealed}})
	objects := kubeobject.ReadableBy(secret, name, kubeobject.Subjects("User", "system:bootstrap:"+id))
	for _, owned := range objects {
		owned.Set([]sdk.Object{
			{"apiVersion": "v1", "kind": "Secret", "name": token.Ref().Name, "uid": token.String("metadata", "uid")},
		}, "metadata", "ownerReferences")
	}
	return key, host.Kube.Apply(ctx, objects...)
}

func tokenSecrets(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
	query := sdk.Query{
		APIVersion: "v1", Kind: "Secret", Namespace: kubeobject.SystemNamespace, Fields: "type=" + tokenType,
	}
	return host.Kube.List(ctx, query)
}

// accepted checks a token as the API server does.
func accepted(token sdk.Object, now time.Time) bool {
	text := secretValue(token, expirationKey)
	expires, _ := time.Parse(time.RFC3339, text) // one that cannot be read has passed
	return secretValue(token, acceptedKey) == "true" && !isDeleted(token) && (text == "" || expires.After(now))
}

func isDeleted(object sdk.Object) bool { return object.String("metadata", "deletionTimestamp") != "" }

// Tokens lists the tokens that the cluster accepts.
func (Group) Tokens(ctx context.Context, host *sdk.Host) ([]Invitation, error) {
	secrets, err := tokenSecrets(ctx, host)
	var tokens []Invitation
	for _, secret := range secrets {
		if accepted(secret, time.Now()) {
			tokens = append(tokens, Invitation{
				ID: secretValue(secret, "token-id"), Purpose: secretValue(secret, "description"),
				Expires: secretValue(secret, expirationKey),
			})
		}
	}
	return tokens, err
}

// Revoke stops a token from being accepted.
func (Group) Revoke(ctx context.Context, host *sdk.Host, id string) error {
	err := host.MergePatch(ctx, tokenRef(id), sdk.Object{"data": sdk.Object{acceptedKey: nil}})
	if errors.Is(err, sdk.ErrNotFound) {
		return fmt.Errorf(`there is no token %q: "keelson cluster tokens" lists them`, id)
	} else if err != nil {
		return err
	}
	return host.Kube.Delete(ctx, secretRef(invitationName(id)), sdk.DeleteOptions{})
}

// Invitation is a token, without its secret.
type Invitation struct {
	ID, Purpose string
	// Expires is empty for never.
	Expires string
}

func secretValue(secret sdk.Object, key string) string {
	value, _ := base64.StdEncoding.DecodeString(secret.String("data", key)) // the API server wrote it
	return string(value)
}

// InvitationPath is the API path of the Secret in which the cluster keeps its keys for an invited node.
func InvitationPath(token bootstrap.Token) string {
	return "/api/v1/namespaces/" + kubeobject.SystemNamespace + "/secrets/" + invitationName(token.ID())
}

// Unseal opens that Secret with the key from the node's drop-in.
func Unseal(secret sdk.Object, key string) (bootstrap.Authorities, error) {
	return bootstrap.Unseal([]byte(secretValue(secret, sealedKey)), key)
}
