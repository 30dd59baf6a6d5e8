package kubevip

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/manifest"
)

const (
	kubeconfigFile = sdk.StateDir + "/kube-vip/kubeconfig"
	tokenFile      = sdk.StateDir + "/kube-vip/token.json"
	localServer    = "https://127.0.0.1:" + apiPort
)

// token is the service account's, and good only in the cluster of that authority.
type token struct {
	Authority string `json:"authority"`
	Token     string `json:"token"`
}

// engineAccess is the host's own way to the API.
type engineAccess struct {
	// authority is in base64.
	authority string
	user      sdk.Object
}

func readEngineAccess(ctx context.Context, host *sdk.Host) (engineAccess, error) {
	path, err := host.Facts.Output(ctx, sdk.EngineFiles, sdk.OutputKubeconfig)
	if err != nil {
		return engineAccess{}, err
	}
	text, err := host.ReadFile(ctx, path)
	if err != nil {
		return engineAccess{}, err
	}
	var file sdk.Object
	_ = yaml.Unmarshal(text, &file) // its words may quote a key, and what is left fails below
	clusters, users := file.Objects("clusters"), file.Objects("users")
	if len(clusters) == 0 || len(users) == 0 || clusters[0].String("cluster", "certificate-authority-data") == "" {
		return engineAccess{}, fmt.Errorf("%s is not a kubeconfig that holds its own certificates", path)
	}
	return engineAccess{authority: clusters[0].String("cluster", "certificate-authority-data"), user: users[0].Object("user")}, nil
}

// kubeconfig has the engine's credential, which needs no role binding, until
// this cluster has given kube-vip a token.
func kubeconfig(ctx context.Context, host *sdk.Host) (content []byte, hasToken bool, err error) {
	access, err := readEngineAccess(ctx, host)
	if err != nil {
		return nil, false, err
	}
	text, err := host.ReadFile(ctx, tokenFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, false, err
	}
	var saved token
	hasToken = json.Unmarshal(text, &saved) == nil && saved.Authority == access.authority && saved.Token != ""
	if hasToken {
		access.user = sdk.Object{"token": saved.Token}
	}
	content, err = manifest.Marshal(sdk.Object{
		"apiVersion": "v1", "kind": "Config", "current-context": name,
		"clusters": []sdk.Object{{"name": name, "cluster": sdk.Object{"server": localServer, "certificate-authority-data": access.authority}}},
		"users":    []sdk.Object{{"name": name, "user": access.user}},
		"contexts": []sdk.Object{{"name": name, "context": sdk.Object{"cluster": name, "user": name}}},
	})
	return content, hasToken, err
}

// issuedToken returns the content of tokenFile, or nil while there is no token.
func issuedToken(ctx context.Context, host *sdk.Host) ([]byte, error) {
	secret, err := addon.Lookup(ctx, host, tokenSecret().Ref())
	value, _ := base64.StdEncoding.DecodeString(secret.String("data", "token")) // the API has encoded it
	if err != nil || len(value) == 0 {
		return nil, err
	}
	access, err := readEngineAccess(ctx, host)
	if err != nil {
		return nil, err
	}
	return json.Marshal(token{Authority: access.authority, Token: string(value)})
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
