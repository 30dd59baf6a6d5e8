package site

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/sdk/private/assetdir"
	"keelson.dev/keelson/sdk/private/durable"
)

// Assets says what to render for the assets engine. Write fills in the rest of Options.
type Assets struct {
	assetdir.Options
	// ConfigFile is the board's.
	ConfigFile string
	// EtcdTLS, if set, is a folder with an external etcd's ca.crt, client.crt and client.key.
	EtcdTLS string
	// Programs overrides the board's choice of Kubernetes.
	Programs programs.Options
}

// Write makes the new folder dir, whole or not at all.
func (a Assets) Write(ctx context.Context, c *cache.Cache, dir string) error {
	return writeSecretFolder(dir, func(staged string) error {
		if err := errors.Join(a.readBoard(), a.readEtcdTLS()); err != nil {
			return err
		}
		// That version's kubeadm knows the etcd and the CoreDNS that go with it.
		kubeadm, err := programs.Get(ctx, c, a.Programs, "kubeadm")
		if err != nil {
			return err
		}
		if a.Images, err = osimage.ControlPlaneImages(ctx, kubeadm); err != nil {
			return err
		}
		files, err := assetdir.Render(a.Options)
		for name, content := range files {
			err = errors.Join(err, durable.WriteFile(filepath.Join(staged, name), content, 0o600))
		}
		return err
	})
}

func (a *Assets) readBoard() error {
	loaded, err := config.Load(config.Sources{File: a.ConfigFile})
	if err != nil {
		return err
	}
	a.Cluster = loaded.Board.Cluster
	settings, err := board.Load(a.ConfigFile, board.Overrides{})
	a.Programs.Kubernetes = cmp.Or(a.Programs.Kubernetes, settings.Kubernetes)
	a.Programs.Dir = cmp.Or(a.Programs.Dir, settings.Programs.Dir)
	return err
}

func (a *Assets) readEtcdTLS() (err error) {
	if a.EtcdTLS == "" {
		return nil
	}
	files := map[string]*[]byte{"ca.crt": &a.Etcd.CA, "client.crt": &a.Etcd.Certificate, "client.key": &a.Etcd.Key}
	for name, into := range files {
		if *into, err = os.ReadFile(filepath.Join(a.EtcdTLS, name)); err != nil {
			return fmt.Errorf("--etcd-tls: %w", err)
		}
	}
	return nil
}
