package output

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"

	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/internal/tree"
)

// Archiver is a set of files.
type Archiver interface {
	WriteTar(w io.Writer) error
}

// Uncompressed is the compression that costs no time, to write or to read.
const Uncompressed = "none"

// Squashfs writes files as a squashfs. GRUB reads gzip and xz, but not zstd.
func Squashfs(ctx context.Context, out string, files Archiver, compression string) error {
	epoch := strconv.Itoa(tree.Epoch)
	args := []string{
		"-", out, "-tar", "-noappend", "-quiet", "-no-progress", "-exit-on-error", "-mem", "512M",
		"-all-time", epoch, "-mkfs-time", epoch, "-root-time", epoch, "-root-mode", "755", "-root-uid", "0", "-root-gid", "0",
	}
	switch compression {
	case Uncompressed:
		args = append(args, "-noI", "-noD", "-noF", "-noX", "-no-duplicates")
	case "gzip":
		args = append(args, "-comp", compression, "-Xcompression-level", "6") // 9 takes several times as long, to save 1%
	default:
		args = append(args, "-comp", compression)
	}
	cmd := tool(ctx, "mksquashfs", args...)
	reader, writer := io.Pipe()
	cmd.Stdin = reader
	archived := make(chan error, 1)
	go func() {
		err := files.WriteTar(writer)
		archived <- errors.Join(err, writer.CloseWithError(err))
	}()
	err := run.Quiet(cmd)
	_ = reader.Close() // which ends the archiver, if the program has left early
	if failure := <-archived; failure != nil && !errors.Is(failure, io.ErrClosedPipe) {
		return failure
	}
	if err != nil {
		return fmt.Errorf("compress the image: %w", err)
	}
	return nil
}

// tool runs a program with nothing of the caller's locale, time zone or settings.
func tool(ctx context.Context, name string, args ...string) *exec.Cmd {
	if _, err := os.Stat("/usr/sbin/" + name); err == nil {
		name = "/usr/sbin/" + name // which is not on every user's PATH
	}
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = []string{"LC_ALL=C", "TZ=UTC"}
	return cmd
}
