package disks

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/luks"
	"keelson.dev/keelson/sdk"
)

const (
	luksType = "crypto_LUKS"
	cipher   = "aes-xts-plain64"
	// headerSize is where the filesystem of an encrypted disk begins.
	headerSize = 4 << 20
	// wrongKey is an exit status of cryptsetup's.
	wrongKey = 2
)

// cheapKDF is enough for a random key, which nobody can guess.
func cheapKDF() []string { return []string{"--pbkdf", "pbkdf2", "--pbkdf-force-iterations", "1000"} }

// mapping goes by the kernel's name, since the mapping of a disk that was pulled out may still be in use.
func (d device) mapping() string { return luks.NamePrefix + "disk-" + d.Name }

// unlocked returns the mapped device, if Keelson has unlocked the disk.
func (d device) unlocked() (device, bool) {
	if len(d.Children) == 1 && d.Children[0].Name == d.mapping() {
		return d.Children[0], true
	}
	return d, false
}

func (d device) mappedPath() string { return "/dev/mapper/" + d.mapping() }

func (c contents) isEncrypted() bool {
	return slices.ContainsFunc(c.signatures, func(s signature) bool { return s.Type == luksType })
}

func run(ctx context.Context, host *sdk.Host, program string, args ...string) error {
	_, err := host.Programs.Run(ctx, sdk.Program{Name: program, Args: args})
	return err
}

func (d device) encrypt(ctx context.Context, host *sdk.Host, uuid, label string) error {
	// A larger sector than the disk's own could be torn by a power cut.
	sector := max(readNumber(d.sysfs(host, "queue/logical_block_size")), noteSize)
	return luks.At(host, d.Name).Run(ctx, nil, append([]string{
		"luksFormat", "--batch-mode", "--type", "luks2", "--cipher", cipher, "--key-size", "512",
		"--sector-size", fmt.Sprint(sector), "--offset", fmt.Sprint(headerSize / 512), "--uuid", uuid, "--label", label,
		"--key-file", host.Path(luks.KeyFile),
	}, cheapKDF()...)...)
}

func (d device) open(ctx context.Context, host *sdk.Host) error {
	return run(ctx, host, "cryptsetup", "open", "--allow-discards", "--disable-external-tokens",
		"--key-file", host.Path(luks.KeyFile), host.Path(d.path()), d.mapping())
}

func (d device) close(ctx context.Context, host *sdk.Host) error {
	return run(ctx, host, "cryptsetup", "close", d.mapping())
}

// hasOwnKey says whether the device's recovery key opens the disk.
func (d device) hasOwnKey(ctx context.Context, host *sdk.Host) (bool, error) {
	_, err := luks.At(host, d.Name).Query(ctx, "open", "--test-passphrase", "--disable-external-tokens",
		"--key-file", host.Path(luks.KeyFile))
	if isWrongKey(err) {
		return false, nil
	}
	return err == nil, err
}

func isWrongKey(err error) bool {
	exit, ran := errors.AsType[*sdk.ExitError](err)
	return ran && exit.Code == wrongKey
}

// whyUnmountable follows "waiting for", and is empty for a disk that may be mounted.
func (s survey) whyUnmountable(ctx context.Context, disk string, d drive) string {
	switch {
	case !d.isEncrypted() && luks.IsDemanded(s.host):
		return fmt.Sprintf("an encrypted disk, as the board demands, in place of %s", d)
	case !d.isEncrypted():
		return ""
	case !s.encrypts:
		return fmt.Sprintf("a disk in place of %s, which is encrypted, while this device is not", d)
	}
	if opens, err := d.hasOwnKey(ctx, s.host); err != nil {
		return fmt.Sprintf("%s to unlock (%v)", d, err)
	} else if opens {
		return ""
	}
	return fmt.Sprintf(`the key to %s, which another installation encrypted: give that one's recovery key to `+
		`"keelson disks unlock %s"`, d, disk)
}

// unlock also brings the disk's copy of the recovery key up to date, by which the fleet can open it alone.
func (s survey) unlock(ctx context.Context, d drive) error {
	if _, unlocked := d.unlocked(); !unlocked {
		if err := d.open(ctx, s.host); err != nil {
			return err
		}
	}
	// Nothing signs a header, and one that names no cipher would have all written in the clear.
	table, err := s.host.Programs.Query(ctx, sdk.Program{Name: "dmsetup", Args: []string{"table", d.mapping()}})
	if err != nil {
		return err
	} else if !regexp.MustCompile(`^0 \d+ crypt ` + cipher + ` .*\n?$`).Match(table) {
		return fmt.Errorf("its header has been tampered with: it does not say %s", cipher)
	}
	volume := luks.At(s.host, d.Name)
	own, ownErr := volume.Header(ctx)
	partition, err := s.partition.Header(ctx)
	if err := errors.Join(ownErr, err); err != nil || own.Escrow().Key == partition.Escrow().Key {
		return err
	}
	return volume.SetEscrow(ctx, partition.Escrow())
}

// adopt is "keelson disks unlock". It gives a disk this device's key in place of the one on the standard input.
func (s survey) adopt(ctx context.Context, disk string, input io.Reader) error {
	own := s.own(disk)
	switch {
	case !s.encrypts:
		return errors.New("this device is not encrypted, so it has nowhere to keep a disk's key")
	case len(own) != 1 || !own[0].isEncrypted():
		return fmt.Errorf(`no one encrypted disk is the data disk %q; "keelson disks" lists them`, disk)
	}
	d, volume := own[0], luks.At(s.host, own[0].Name)
	if opens, err := d.hasOwnKey(ctx, s.host); opens || err != nil {
		return err
	}
	key, err := readRecoveryKey(input)
	if err != nil {
		return err
	}
	add := append([]string{"luksAddKey", "--key-file", "-", s.host.Path(d.path()), s.host.Path(luks.KeyFile)},
		cheapKDF()...)
	if _, err := s.host.Programs.Run(ctx, sdk.Program{Name: "cryptsetup", Args: add, Input: key}); isWrongKey(err) {
		return fmt.Errorf("that is not the recovery key of %s", d)
	} else if err != nil {
		return err
	}
	if err := volume.Run(ctx, key, "luksRemoveKey", "--key-file", "-"); err != nil {
		return err
	}
	return s.unlock(ctx, d) // and the new block device has the disk's component checked
}

// readRecoveryKey takes the digits of one line, however they are grouped.
func readRecoveryKey(input io.Reader) ([]byte, error) {
	const groups, longest = 8, 1024
	line, err := bufio.NewReader(io.LimitReader(input, longest)).ReadString('\n')
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("read the recovery key: %w", err)
	}
	digits := regexp.MustCompile(`\D`).ReplaceAllString(line, "")
	if len(digits) != 6*groups {
		return nil, fmt.Errorf("a recovery key has %d digits, and the standard input's first line has %d",
			6*groups, len(digits))
	}
	return []byte(strings.Join(regexp.MustCompile(`.{6}`).FindAllString(digits, groups), "-")), nil
}
