package engine

import (
	"cmp"
	"context"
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

// Joiners is the group that an engine gives its bootstrap tokens. It has the
// methods of [Cluster] that list and revoke them.
type Joiners string

// Rights lets the holder of a token find the API servers.
func (j Joiners) Rights() []sdk.Object {
	const name = "keelson:find-api-servers"
	return []sdk.Object{
		kubeobject.New(kubeobject.RBACGroup+"/v1", "ClusterRoleBinding", "", name, sdk.Object{
			"roleRef": sdk.Object{"apiGroup": kubeobject.RBACGroup, "kind": "ClusterRole", "name": name}, "subjects": kubeobject.Subjects("Group", string(j)),
		}),
		kubeobject.New(kubeobject.RBACGroup+"/v1", "ClusterRole", "", name, sdk.Object{"rules": []sdk.Object{{
			"apiGroups": []string{"discovery.k8s.io"}, "resources": []string{"endpointslices"}, "resourceNames": []string{"kubernetes"}, "verbs": []string{"get"},
		}}}),
	}
}

func secretRef(name string) sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "Secret", Namespace: systemNamespace, Name: name}
}

func tokenRef(id string) sdk.Ref { return secretRef("bootstrap-token-" + id) }

func invitationName(id string) string { return "keelson-invitation-" + id }

func (j Joiners) tokenSecret(token bootstrap.Token, purpose, expires string) sdk.Object {
	data := sdk.Object{}
	for key, value := range map[string]string{
		"token-id": token.ID(), "token-secret": token.Secret(), "description": purpose, expirationKey: expires,
		acceptedKey: "true", "auth-extra-groups": string(j),
	} {
		if value != "" {
			data[key] = []byte(value)
		}
	}
	return kubeobject.New("v1", "Secret", systemNamespace, tokenRef(token.ID()).Name, sdk.Object{"type": tokenType, "data": data})
}

// RequireEndpoint refuses an invitation to a cluster that nobody could find.
func RequireEndpoint(cluster sdk.ClusterConfig) error {
	if cluster.Endpoint == "" {
		return errors.New(`the cluster has no stable address for others to join: set cluster.endpoint and run "keelson reload" first`)
	}
	return nil
}

// Issue completes a drop-in that has its role, its cluster and its peers. It leaves the keys
// in the cluster, sealed, so that the drop-in is worth nothing once its token has gone.
func (j Joiners) Issue(ctx context.Context, host *sdk.Host, d bootstrap.DropIn, keys bootstrap.Authorities, expires time.Time) (bootstrap.DropIn, error) {
	d.Site.CA, d.Site.Token, d.Site.Expires = cmp.Or(d.Site.CA, keys[bootstrap.ClusterCA+".crt"]), bootstrap.NewToken(), expires.UTC().Format(time.RFC3339)
	err := host.Kube.Apply(ctx, j.tokenSecret(d.Site.Token, "an invitation for a "+string(d.Role), d.Site.Expires))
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
	objects := kubeobject.ReadableBy(kubeobject.New("v1", "Secret", systemNamespace, name, sdk.Object{"data": sdk.Object{sealedKey: sealed}}), name, kubeobject.Subjects("User", "system:bootstrap:"+id))
	for _, owned := range objects {
		owned.Set([]sdk.Object{{"apiVersion": "v1", "kind": "Secret", "name": token.Ref().Name, "uid": token.String("metadata", "uid")}}, "metadata", "ownerReferences")
	}
	return key, host.Kube.Apply(ctx, objects...)
}

func tokenSecrets(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
	query := sdk.Query{APIVersion: "v1", Kind: "Secret", Namespace: systemNamespace, Fields: "type=" + tokenType}
	return host.Kube.List(ctx, query)
}

// accepted judges a token as the API server does.
func accepted(token sdk.Object, now time.Time) bool {
	text := secretValue(token, expirationKey)
	expires, _ := time.Parse(time.RFC3339, text) // one that cannot be read has passed
	return secretValue(token, acceptedKey) == "true" && !isDeleted(token) && (text == "" || expires.After(now))
}

func isDeleted(object sdk.Object) bool { return object.String("metadata", "deletionTimestamp") != "" }

// Tokens lists the tokens that the cluster accepts.
func (Joiners) Tokens(ctx context.Context, host *sdk.Host) ([]Invitation, error) {
	secrets, err := tokenSecrets(ctx, host)
	var tokens []Invitation
	for _, secret := range secrets {
		if accepted(secret, time.Now()) {
			tokens = append(tokens, Invitation{ID: secretValue(secret, "token-id"), Purpose: secretValue(secret, "description"), Expires: secretValue(secret, expirationKey)})
		}
	}
	return tokens, err
}

// Revoke stops a token from being accepted.
func (Joiners) Revoke(ctx context.Context, host *sdk.Host, id string) error {
	_, err := host.Kube.Patch(ctx, tokenRef(id), sdk.Patch{Type: sdk.MergePatch, Body: []byte(`{"data": {"` + acceptedKey + `": null}}`)})
	if errors.Is(err, sdk.ErrNotFound) {
		return fmt.Errorf(`there is no token %q: "keelson cluster tokens" lists them`, id)
	} else if err != nil {
		return err
	}
	return host.Kube.Delete(ctx, secretRef(invitationName(id)), sdk.DeleteOptions{})
}
