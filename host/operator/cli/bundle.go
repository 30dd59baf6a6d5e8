package cli

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/operator/logs"
	"keelson.dev/keelson/sdk/private/durable"
)

// partTimeout keeps one part that hangs from costing the whole bundle.
const partTimeout = 30 * time.Second

func (a App) bundleCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "bundle FILE",
		Args:  cobra.ExactArgs(1),
		Short: "Collect status, config and logs in a .tar.gz for support",
		Long: `Collect status, config and logs in a .tar.gz for support. If FILE is -, the
archive goes to standard output.

It contains the status, the graph, recent boots, the config, some files from
/proc, keelson's log, and the last lines of the logs of the kernel, the
components' services and the static pods. Known secrets are removed.

This also works when keelson or the Kubernetes API is not running.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			archive, err := a.bundle(cmd.Context())
			switch {
			case err != nil:
				return err
			case args[0] == "-":
				_, err = a.Stdout.Write(archive)
				return err
			}
			if err := durable.WriteFile(args[0], archive, 0o600); err != nil {
				return err
			}
			return a.print("wrote " + args[0])
		},
	}
}

// bundle contains what the commands print, errors included: those tell support something too.
func (a App) bundle(ctx context.Context) ([]byte, error) {
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	files := tar.NewWriter(compressed)
	var failures error
	services, secrets := a.servicesAndSecrets(ctx)
	scrub := logs.Scrubber(secrets)
	add := func(name string, content []byte) {
		content = []byte(scrub(string(content)))
		header := tar.Header{Name: "keelson-bundle/" + name, Mode: 0o600, Size: int64(len(content)), ModTime: time.Now()}
		err := files.WriteHeader(&header)
		if err == nil {
			_, err = files.Write(content)
		}
		failures = errors.Join(failures, err)
	}
	commands := []string{
		"version", "status", "status --json", "graph", "blame", "plugins", "boots", "config show", "logs",
	}
	for _, command := range commands {
		name := strings.ReplaceAll(strings.Replace(command+".txt", " --json.txt", ".json", 1), " ", "-")
		add(name, a.capture(ctx, strings.Fields(command)))
	}
	procFiles := []string{
		"version", "uptime", "loadavg", "meminfo", "cgroups", "modules", "diskstats", "net/dev", "net/route",
	}
	for _, name := range procFiles {
		content, err := os.ReadFile(filepath.Join(a.Root, "proc", name))
		if err != nil {
			content = fmt.Appendln(nil, err)
		}
		add("proc/"+name, content)
	}
	a.addLogs(ctx, services, add)
	failures = errors.Join(failures, files.Close(), compressed.Close(), ctx.Err())
	return archive.Bytes(), failures
}

func (a App) capture(ctx context.Context, args []string) []byte {
	ctx, cancel := context.WithTimeout(ctx, partTimeout)
	defer cancel()
	var output bytes.Buffer
	a.Stdout, a.Stderr = &output, &output
	a.Run(ctx, args)
	return output.Bytes()
}
