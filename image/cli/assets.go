package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/sdk/private/assetdir"
	"keelson.dev/keelson/sdk/private/durable"
)

// rendering is what "assets render" was asked for.
type rendering struct {
	assetdir.Options
	board, etcdTLS string
	programs       programs.Options
}

func assetsCommand() *cobra.Command {
	var r rendering
	render := &cobra.Command{
		Use:   "render --config FILE [DIR]",
		Short: "Make a cluster's keys and manifests, for the assets engine to start from",
		Long: "Make a cluster's keys and manifests, for the assets engine to start from.\n" +
			"DIR is by default the folder " + board.AssetsDir + " beside the config, where build and lab look for it.\n" +
			"A build leaves it out of the image: copy it to " + assetdir.DeviceDir + " on the cluster's device.",
		Example: "  keelson-image assets render --config board/config.toml --san gateway.example.com",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := append(args, filepath.Join(filepath.Dir(r.board), board.AssetsDir))[0]
			if err := r.write(cmd.Context(), dir); err != nil {
				return err
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s. It holds the cluster's keys, so keep it secret. Set cluster.engine = %q to use it.\n", dir, assetdir.Engine)
			return err
		},
	}
	flags := render.Flags()
	flags.StringVar(&r.board, "config", "", "the board's config `FILE`, for its subnets, domain, endpoint and Kubernetes version")
	flags.StringSliceVar(&r.SANs, "san", nil, "a further `NAME` or address for the API server's certificate")
	flags.StringSliceVar(&r.Etcd.Servers, "etcd-servers", nil, "the `URL`s of an external etcd, in place of one among the assets")
	flags.StringVar(&r.etcdTLS, "etcd-tls", "", "a `DIR` with that etcd's ca.crt, client.crt and client.key")
	_ = render.MarkFlagRequired("config") // it fails only for a flag that is not there
	addProgramFlags(flags, &r.programs)
	cmd := &cobra.Command{
		Use: "assets", Short: "Prepare a self-hosted control plane", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(render)
	return cmd
}

func (r *rendering) write(ctx context.Context, dir string) error {
	return writeSecretFolder(dir, func(staged string) error {
		if err := errors.Join(r.readBoard(), r.readEtcdTLS()); err != nil {
			return err
		}
		if err := r.nameImages(ctx); err != nil {
			return err
		}
		files, err := assetdir.Render(r.Options)
		for name, content := range files {
			err = errors.Join(err, durable.WriteFile(filepath.Join(staged, name), content, 0o600))
		}
		return err
	})
}

func (r *rendering) readBoard() error {
	loaded, err := config.Load(config.Sources{File: r.board})
	if err != nil {
		return err
	}
	r.Cluster = loaded.Board.Cluster
	settings, err := board.Load(r.board, board.Overrides{})
	r.programs.Kubernetes, r.programs.Dir = cmp.Or(r.programs.Kubernetes, settings.Kubernetes), cmp.Or(r.programs.Dir, settings.Programs.Dir)
	return err
}

func (r *rendering) readEtcdTLS() (err error) {
	if r.etcdTLS == "" {
		return nil
	}
	for name, into := range map[string]*[]byte{"ca.crt": &r.Etcd.CA, "client.crt": &r.Etcd.Certificate, "client.key": &r.Etcd.Key} {
		if *into, err = os.ReadFile(filepath.Join(r.etcdTLS, name)); err != nil {
			return fmt.Errorf("--etcd-tls: %w", err)
		}
	}
	return nil
}

// nameImages asks that version's kubeadm, which knows the etcd and the CoreDNS that go with it.
func (r *rendering) nameImages(ctx context.Context) error {
	c, err := cache.Default(os.Stderr)
	if err != nil {
		return err
	}
	store, err := programs.NewStore(c, r.programs)
	if err != nil {
		return err
	}
	paths, err := store.Get(ctx, "kubeadm")
	if err == nil {
		r.Images, err = osimage.ControlPlaneImages(ctx, paths["kubeadm"])
	}
	return err
}
