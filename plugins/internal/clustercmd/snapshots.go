package clustercmd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"filippo.io/age"

	"keelson.dev/keelson/plugins/internal/snapshots"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk/private/textfile"
)

const (
	restoreUsage    = "[--identity KEYFILE | -] FILE | - | --survivor"
	restoreRecorded = "The restore is scheduled, and the present data will be moved to a backup folder." + rebootNotice
	// identityLimit is enough for hundreds of keys, and ends the reading of a snapshot that was given by mistake.
	identityLimit = 64 << 10
)

func (s session) snapshot(ctx context.Context) error {
	plain := s.flags.Bool("plain", false, "")
	if err := s.parse(0); err != nil {
		return err
	}
	if *plain {
		exporter, able := s.cluster.(Exporter)
		if !able {
			return errors.New("this engine takes no snapshots")
		}
		return exporter.Export(ctx, s.host, s.Stdout)
	}
	file, err := s.cluster.Snapshot(ctx, s.host)
	if warning := snapshots.KeyWarning(ctx, s.host, file); err == nil && warning != "" {
		_, err = fmt.Fprintln(s.Stderr, "warning:", warning)
	}
	return s.report(err, file)
}

func (s session) snapshotKey(context.Context) error {
	if err := s.parse(0); err != nil {
		return err
	}
	return snapshots.PrintDeviceKey(s.host, s.Stdout)
}

func (s session) restore(ctx context.Context) error {
	if slices.Equal(s.Args, []string{"--survivor"}) {
		return s.report(s.cluster.Restore(ctx, s.host, nil), restoreRecorded)
	}
	source, keyFile, err := s.parseRestore()
	if err != nil {
		return err
	}
	identities, err := s.readIdentities(keyFile)
	if err != nil {
		return err
	}
	restore := func(from io.Reader, file string) error {
		plain, err := snapshots.Decrypt(s.host, from, identities)
		if err != nil {
			return fmt.Errorf("the snapshot does not open, and nothing has changed: %w", err)
		}
		return s.report(s.cluster.Restore(ctx, s.host, snapshots.Opened{Reader: plain, File: file}), restoreRecorded)
	}
	if source == "-" {
		return restore(s.Stdin, "")
	}
	return store.WithFile(s.host.Path(source), func(file *os.File) error { return restore(file, source) })
}

// parseRestore takes the flag before or after the snapshot.
func (s session) parseRestore() (source, keyFile string, err error) {
	if strings.Contains(strings.ToUpper(strings.Join(s.Args, " ")), snapshots.SecretKeyPrefix) {
		return "", "", s.misuse(errors.New("others can read a command line: give the key in a file or on standard input"))
	}
	s.flags.StringVar(&keyFile, "identity", "", "")
	if err = s.flags.Parse(s.Args); err == nil && s.flags.NArg() > 0 {
		source = s.flags.Arg(0)
		err = s.flags.Parse(s.flags.Args()[1:])
	}
	switch {
	case err != nil:
	case s.flags.NArg() > 0, source != "-" && !path.IsAbs(source):
		err = errors.New("give a snapshot's absolute path, - for standard input, or --survivor")
	case source == "-" && keyFile == "-":
		err = errors.New("standard input can carry the snapshot or the key, not both")
	}
	return source, keyFile, s.misuse(err)
}

// readIdentities quotes nothing of the file, as age's own errors may.
func (s session) readIdentities(keyFile string) ([]age.Identity, error) {
	if keyFile == "" {
		return nil, nil
	}
	content, err := s.readKeyFile(keyFile)
	if err == nil {
		content, err = textfile.Decode(keyFile, content)
	}
	if err != nil {
		return nil, fmt.Errorf("--identity: %w", err)
	}
	var trimmed bytes.Buffer
	for line := range bytes.Lines(content) {
		trimmed.Write(bytes.TrimSpace(line))
		trimmed.WriteByte('\n')
	}
	identities, err := age.ParseIdentities(&trimmed)
	if err != nil {
		return nil, fmt.Errorf("--identity %s must contain only comments and whole keys that begin with %s, "+
			"as age-keygen writes them", keyFile, snapshots.SecretKeyPrefix)
	}
	return identities, nil
}

func (s session) readKeyFile(keyFile string) (content []byte, err error) {
	if keyFile == "-" {
		return io.ReadAll(io.LimitReader(s.Stdin, identityLimit))
	}
	// The plugin opens it, to which /dev/stdin and a shell's <(...) are other files than the caller's.
	file := s.Path(keyFile)
	if store.IsWithin(file, "/dev/fd") || store.IsWithin(file, "/proc/self") || file == "/dev/stdin" {
		return nil, fmt.Errorf("%s cannot be read from here: give - and the key on standard input", keyFile)
	}
	err = store.WithFile(s.host.Path(file), func(from *os.File) error {
		content, err = io.ReadAll(io.LimitReader(from, identityLimit))
		return err
	})
	return content, err
}
