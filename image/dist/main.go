// Command dist makes a release's tarballs and packages. Run it from the top of
// the checkout, as `make dist` does.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const checksumFile = "SHA256SUMS"

type options struct {
	checkout, out, version, bin string
	arches, formats             []string
}

func main() {
	opts := options{checkout: "."}
	flag.StringVar(&opts.out, "out", "dist", "the `folder` to make; an earlier release in it is replaced")
	flag.StringVar(&opts.version, "version", "", "the release, such as v1.2.0")
	flag.StringVar(&opts.bin, "bin", "", "take this machine's programs from this `folder` instead of compiling them")
	arches := flag.String("arch", "amd64,arm64", "the architectures")
	formats := flag.String("format", "tar,deb,apk", "the formats")
	flag.Parse()
	opts.arches, opts.formats = strings.Split(*arches, ","), strings.Split(*formats, ",")

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := distribute(ctx, opts)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func (o options) validate() error {
	entries, _ := os.ReadDir(o.out) // it need not exist
	listed, _ := os.ReadFile(filepath.Join(o.out, checksumFile))
	for _, entry := range entries {
		name := entry.Name()
		ours := strings.HasPrefix(name, "keelson") && strings.Contains(string(listed), " "+name+"\n")
		if !ours && name != checksumFile {
			return fmt.Errorf("%s contains something other than a release (%s); choose another folder", o.out, name)
		}
	}
	if o.version != "" && !releaseName.MatchString(o.version) {
		return fmt.Errorf("%q is not a release such as v1.2.0 or v1.2.0-rc.1", o.version)
	}
	return errors.Join(among(o.arches, "amd64", "arm64"), among(o.formats, "tar", "deb", "apk"))
}

func among(given []string, known ...string) error {
	for _, name := range given {
		if !slices.Contains(known, name) {
			return fmt.Errorf("%q is not one of %s", name, strings.Join(known, ", "))
		}
	}
	return nil
}

// distribute replaces the output folder only once all of it is made.
func distribute(ctx context.Context, opts options) error {
	if err := opts.validate(); err != nil {
		return err
	}
	work, err := os.MkdirTemp(filepath.Dir(filepath.Clean(opts.out)), ".dist-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()
	if work, err = filepath.Abs(work); err != nil {
		return err
	}
	r := &release{options: opts, work: work, staged: filepath.Join(work, "out")}
	if err := errors.Join(os.Mkdir(r.staged, 0o755), r.askPrograms(ctx)); err != nil {
		return err
	}
	for _, arch := range opts.arches {
		if err := r.make(ctx, arch); err != nil {
			return err
		}
	}
	if err := writeChecksums(r.staged); err != nil {
		return err
	}
	if err := os.RemoveAll(opts.out); err != nil {
		return err
	}
	return os.Rename(r.staged, opts.out)
}

func writeChecksums(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var sums []byte
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(content), entry.Name())
		fmt.Printf("%6.1f MB  %s\n", float64(len(content))/1e6, entry.Name())
	}
	return os.WriteFile(filepath.Join(dir, checksumFile), sums, 0o644)
}
