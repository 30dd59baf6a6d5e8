package machine

import (
	"cmp"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", cmp.Or(kind, source), target, err)
	}
	return nil
}

// mountDir is mount on a folder that may not exist yet.
func mountDir(source, target, kind string, flags uintptr, options string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	return mount(source, target, kind, flags, options)
}

func bind(source, target string) error { return mount(source, target, "", unix.MS_BIND, "") }

// makeReadOnly changes one mount, never the filesystem, which others may share.
func makeReadOnly(target string) error {
	return mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
}
