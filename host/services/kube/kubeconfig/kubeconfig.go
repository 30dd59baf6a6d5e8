// Package kubeconfig follows the content of a kubeconfig, and of the
// certificates and keys that it names.
package kubeconfig

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"keelson.dev/keelson/sdk"
)

// Content is what a kubeconfig said at one moment.
type Content struct {
	// Config contains certificates as data: client-go is slow to reread files.
	Config *rest.Config
	// Fingerprint differs whenever the endpoint or the credentials do.
	Fingerprint string
	// Err says why there is no Config.
	Err error

	files []string
}

func load(path string) Content {
	content := Content{files: []string{path}}
	if err := content.read(path); err != nil {
		content.Config, content.Err = nil, fmt.Errorf("read the kubeconfig %s: %w", path, err)
	}
	return content
}

func (c *Content) read(path string) error {
	file, err := clientcmd.LoadFromFile(path)
	if err != nil {
		return withoutContent(err)
	}
	if err := clientcmd.ResolveLocalPaths(file); err != nil {
		return err
	}
	for _, named := range clientcmd.GetConfigFileReferences(file) {
		if *named != "" {
			c.files = append(c.files, *named)
		}
	}
	current := clientcmd.NewNonInteractiveClientConfig(*file, "", &clientcmd.ConfigOverrides{}, nil)
	if c.Config, err = current.ClientConfig(); err != nil {
		if clientcmd.IsEmptyConfig(err) {
			return errNoCluster
		}
		return err
	}
	if err := rest.LoadTLSFiles(c.Config); err != nil {
		return err
	}
	c.Config.CAFile, c.Config.CertFile, c.Config.KeyFile = "", "", ""
	text, err := json.Marshal(file)
	c.Fingerprint = sdk.Fingerprint(text,
		c.Config.CAData, c.Config.CertData, c.Config.KeyData, []byte(c.Config.BearerToken))
	return err
}

var errNoCluster = errors.New("it names no cluster")

// withoutContent drops a parser's message, which may quote a key.
func withoutContent(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return errors.New("it is damaged, or not a kubeconfig")
}
