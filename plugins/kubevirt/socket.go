package kubevirt

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"

	"keelson.dev/keelson/sdk"
)

// socketOf is the same each time, so that SSH can be told before the command runs.
func socketOf(machine sdk.Ref) string {
	const longest = 80 // a socket's whole path has at most 107 bytes
	name := machine.Namespace + "." + machine.Name
	if len(name) > longest {
		name = sdk.Fingerprint([]byte(name))[:16]
	}
	return vncDir + "/" + name
}

// privateListener takes its socket away as it closes, unless a later one has taken the path.
type privateListener struct {
	net.Listener
	close func() error
}

func (l privateListener) Close() error { return l.close() }

// listenPrivately displaces whatever has the path: a killed plugin's socket, or
// that of a command which has outlived its SSH session.
func listenPrivately(ctx context.Context, path string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	own, err := os.Stat(path)
	if err = errors.Join(err, os.Chmod(path, 0o600)); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return privateListener{listener, sync.OnceValue(func() error {
		now, err := os.Stat(path)
		listener.(*net.UnixListener).SetUnlinkOnClose(err == nil && os.SameFile(own, now))
		return listener.Close()
	})}, nil
}
