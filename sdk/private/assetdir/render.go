package assetdir

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/BurntSushi/toml"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// Options describes the folder to render.
type Options struct {
	Cluster sdk.ClusterConfig
	// Images has full names by program: the control plane's, "pause", "kube-proxy" and "coredns".
	Images map[string]string
	// SANs are further names and addresses for the API server's certificate.
	SANs []string
	// Etcd, if it has servers, is used in place of an etcd among the assets.
	Etcd ExternalEtcd
}

// ExternalEtcd is an etcd that someone else runs.
type ExternalEtcd struct {
	Servers []string
	// CA, Certificate and Key are PEM, for servers that speak TLS.
	CA, Certificate, Key []byte
}

func (e ExternalEtcd) check() error {
	for _, server := range e.Servers {
		parsed, err := url.Parse(server)
		if err != nil || (parsed.Scheme != "https" && parsed.Scheme != "http") || parsed.Port() == "" {
			return fmt.Errorf("%q is no etcd server: give one such as https://10.0.0.7:2379", server)
		}
		if (parsed.Scheme == "https") != (len(e.CA) > 0) {
			return fmt.Errorf("%s: give etcd's TLS files for https servers, and none for http", server)
		}
	}
	if len(e.CA) == 0 {
		return nil
	} else if len(e.Servers) == 0 {
		return errors.New("etcd's TLS files are of no use without its servers")
	}
	if _, err := bootstrap.ParseCertificate(string(e.CA)); err != nil {
		return fmt.Errorf("etcd's CA: %w", err)
	}
	_, err := bootstrap.Authorities{"client.crt": string(e.Certificate), "client.key": string(e.Key)}.Load("client")
	return err
}

// Files is a folder's content by relative path.
type Files map[string][]byte

const imagesHeader = `# Keelson runs kube-proxy and CoreDNS from these images. To bring your own,
# delete the line and put the objects in ` + Manifests + `/.
`

// Render makes a new cluster's keys, and returns a folder that works as it is.
func Render(o Options) (Files, error) {
	if err := o.Etcd.check(); err != nil {
		return nil, err
	}
	files, err := o.credentials()
	if err != nil {
		return nil, err
	}
	images, err := toml.Marshal(Images{
		Sandbox: o.Images["pause"], KubeProxy: o.Images["kube-proxy"], CoreDNS: o.Images["coredns"],
	})
	if err != nil {
		return nil, err
	}
	files[ImagesFile] = append([]byte(imagesHeader), images...)
	for _, file := range policy().Files() {
		files[path.Join(TLS, path.Base(file.Path))] = file.Content
	}
	if files[path.Join(TLS, encryptionFile)], err = newEncryptionConfig(); err != nil {
		return nil, err
	}

	documents := map[string]sdk.Object{
		Manifests + "/service-account.yaml": kubeobject.New("v1", "ServiceAccount", namespace, account, nil),
	}
	for _, p := range []program{o.apiServer(), o.controllerManager(), o.scheduler()} {
		documents[Bootstrap+"/bootstrap-"+p.name+".yaml"] = p.temporaryPod()
		documents[Manifests+"/"+p.name+".yaml"] = p.daemonSet()
		documents[Manifests+"/"+p.name+"-secret.yaml"] = p.secret(files)
	}
	if len(o.Etcd.Servers) == 0 {
		documents[Bootstrap+"/etcd.yaml"] = o.etcdPod()
	}
	for name, object := range documents {
		if files[name], err = manifest.Marshal(object); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// secretFile finds a file of the secrets that a pod mounts.
func (f Files) secretFile(name string) []byte {
	if strings.HasPrefix(name, "kubeconfig") {
		return f[path.Join(Auth, name)]
	}
	return f[path.Join(TLS, name)]
}
