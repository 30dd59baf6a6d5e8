package bootstrap

import (
	"encoding/base64"
	"errors"

	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

// Kubeconfig is what matters of a file that has one cluster and one user.
type Kubeconfig struct {
	Server                      string
	Authority, Certificate, Key []byte
}

// ParseKubeconfig reads one. Its errors quote nothing, since the file contains a key.
func ParseKubeconfig(data []byte) (Kubeconfig, error) {
	var file sdk.Object
	if yaml.Unmarshal(data, &file) != nil {
		return Kubeconfig{}, errors.New("it is not YAML")
	}
	clusters, users := file.Objects("clusters"), file.Objects("users")
	if len(clusters) == 0 || len(users) == 0 ||
		len(file.Objects("contexts")) == 0 || file.String("current-context") == "" {
		return Kubeconfig{}, errors.New("it is incomplete")
	}
	decoded := func(text string) []byte {
		data, _ := base64.StdEncoding.DecodeString(text) // what is left fails as a key pair
		return data
	}
	return Kubeconfig{
		Server:      clusters[0].String("cluster", "server"),
		Authority:   decoded(clusters[0].String("cluster", "certificate-authority-data")),
		Certificate: decoded(users[0].String("user", "client-certificate-data")),
		Key:         decoded(users[0].String("user", "client-key-data")),
	}, nil
}

// Cluster returns the server and its authority, for [MarshalKubeconfig].
func (k Kubeconfig) Cluster() sdk.Object {
	return sdk.Object{"server": k.Server, "certificate-authority-data": base64.StdEncoding.EncodeToString(k.Authority)}
}

// User returns the credentials, for [MarshalKubeconfig].
func (k Kubeconfig) User() sdk.Object {
	encoded := base64.StdEncoding.EncodeToString
	return sdk.Object{"client-certificate-data": encoded(k.Certificate), "client-key-data": encoded(k.Key)}
}

// MarshalKubeconfig writes a file for one cluster and, unless it is nil, one user.
func MarshalKubeconfig(cluster, user sdk.Object) ([]byte, error) {
	file := sdk.Object{"apiVersion": "v1", "kind": "Config", "clusters": []sdk.Object{{"name": "", "cluster": cluster}}}
	if user != nil {
		const name = "keelson"
		file["clusters"] = []sdk.Object{{"name": name, "cluster": cluster}}
		file["users"] = []sdk.Object{{"name": name, "user": user}}
		file["contexts"] = []sdk.Object{{"name": name, "context": sdk.Object{"cluster": name, "user": name}}}
		file["current-context"] = name
	}
	return manifest.Marshal(file)
}
