package kubevip

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

const (
	kubeconfigFile = sdk.StateDir + "/kube-vip/kubeconfig"
	tokenFile      = sdk.StateDir + "/kube-vip/token.json"
	localServer    = "https://127.0.0.1:" + apiPort
)

// token is the service account's, and valid only in the cluster that has that CA.
type token struct {
	Authority string `json:"authority"`
	Token     string `json:"token"`
}

const authorityField = "certificate-authority-data"

// readEngineAccess returns the cluster's CA, in base64, and the engine's own credential.
func readEngineAccess(ctx context.Context, host *sdk.Host) (authority string, user sdk.Object, _ error) {
	own, path, err := addonkit.EngineKubeconfig(ctx, host)
	if authority = own.Cluster.String(authorityField); err == nil && (authority == "" || own.User == nil) {
		err = fmt.Errorf("%s is not a kubeconfig with embedded certificates", path)
	}
	return authority, own.User, err
}

// kubeconfig has the engine's credential, which needs no role binding, until
// this cluster has given kube-vip a token.
func kubeconfig(ctx context.Context, host *sdk.Host) (content []byte, hasToken bool, err error) {
	authority, user, err := readEngineAccess(ctx, host)
	if err != nil {
		return nil, false, err
	}
	text, err := host.ReadFile(ctx, tokenFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, false, err
	}
	var saved token
	hasToken = json.Unmarshal(text, &saved) == nil && saved.Authority == authority && saved.Token != ""
	if hasToken {
		user = sdk.Object{"token": saved.Token}
	}
	cluster := sdk.Object{"server": localServer, authorityField: authority}
	content, err = addonkit.Kubeconfig{Cluster: cluster, User: user}.Marshal(name, name)
	return content, hasToken, err
}

// issuedToken returns the content of tokenFile, or nil while there is no token.
func issuedToken(ctx context.Context, host *sdk.Host) ([]byte, error) {
	secret, err := addon.Lookup(ctx, host, tokenSecret().Ref())
	value, _ := base64.StdEncoding.DecodeString(secret.String("data", "token")) // the API has encoded it
	if err != nil || len(value) == 0 {
		return nil, err
	}
	authority, _, err := readEngineAccess(ctx, host)
	if err != nil {
		return nil, err
	}
	return json.Marshal(token{Authority: authority, Token: string(value)})
}

func saveToken(ctx context.Context, host *sdk.Host) error {
	content, err := issuedToken(ctx, host)
	if content == nil {
		return err
	}
	return host.WriteFile(tokenFile, content, 0o600)
}

func checkToken(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	content, err := issuedToken(ctx, host)
	if content == nil {
		return sdk.Waiting("the controller manager to put a token in %s", tokenSecret().Ref()), err
	}
	return host.CheckFile(ctx, tokenFile, content)
}
