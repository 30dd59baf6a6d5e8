package installer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/durable"
)

const (
	preinit = "/usr/libexec/keelson/preinit"
	// dataDir is where preinit mounts the persistent partition.
	dataDir    = "/persistent"
	dropInFile = bootstrap.DropInDir + "/site.toml"

	// The hardware is taken to be complete after quietPolls with nothing new, or else after mostPolls.
	quietPolls, mostPolls = 5, 60
)

// hardware is the machine that has booted from the stick.
type hardware struct {
	sys     fs.FS
	stick   string
	console io.Writer
}

func (h hardware) Identity() Identity { return readIdentity(h.sys) }
func (h hardware) Disks() []Disk      { return listDisks(h.sys, h.stick) }

// loadDrivers does udev's part. udev itself would open the disk, and have its table read again, while it is written.
func (h hardware) loadDrivers(ctx context.Context) {
	seen := map[string]bool{"": true}
	var disks []Disk
	for polls, quiet := 0, 0; polls < mostPolls && quiet < quietPolls; polls, quiet = polls+1, quiet+1 {
		var fresh []string
		files, _ := fs.Glob(h.sys, "bus/*/devices/*/modalias") // the pattern is valid
		for _, file := range files {
			if alias := attribute(h.sys, file); !seen[alias] {
				seen[alias], fresh = true, append(fresh, alias)
			}
		}
		if len(fresh) > 0 {
			// It fails for each device that needs no driver.
			_, _ = run(ctx, "", "modprobe", append([]string{"--all", "--use-blacklist", "--quiet", "--"}, fresh...)...)
		}
		if now := h.Disks(); len(fresh) > 0 || !slices.Equal(now, disks) {
			disks, quiet = now, 0
		}
		time.Sleep(pollPeriod)
	}
}

// Prepare leaves the partition to preinit, which treats it as in a first boot and mounts its folders on this root.
// So the drop-in goes wherever, and however, the installed system keeps its data.
func (h hardware) Prepare(ctx context.Context, disk Disk, dropIn []byte) error {
	cmd := exec.CommandContext(ctx, preinit)
	cmd.Env = append(os.Environ(), "KEELSON_NEW_DISK="+disk.Name)
	cmd.Stdout, cmd.Stderr = h.console, h.console
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", preinit, err)
	}
	if dropIn != nil {
		if err := storeDropIn(dropInFile, dropIn); err != nil {
			return fmt.Errorf("store the drop-in: %w", err)
		}
	}
	// This leaves the filesystem clean, however many of its folders are mounted.
	if err := unix.Mount("", dataDir, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""); err != nil {
		return fmt.Errorf("make %s read-only: %w", dataDir, err)
	}
	return nil
}

func storeDropIn(path string, content []byte) error {
	if err := durable.WriteFile(path, content, 0o600); err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(readBack(file, 0, int64(len(content)), sameAs(content)), file.Close())
}
