package bootable

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/bootkey"
	"keelson.dev/keelson/image/build/output"
	"keelson.dev/keelson/image/build/uki"
	"keelson.dev/keelson/image/internal/tree"
)

const (
	// BootConfig tells GRUB's script where a slot's kernel is.
	BootConfig = "/boot/keelson.cfg"
	// signedKernel is an archive, since a boot file is padded and a signed program may not be.
	signedKernel = "/boot/signed.tar"
	fitImage     = "/boot/fitImage"

	// overhead is room for a boot file's headers, stub and signatures.
	overhead = 512 << 10

	// A disk's other partitions and the firmware's tables are not signed, so systemd must take nothing from them.
	signedArguments = "systemd.gpt_auto=no systemd.import_credentials=no"
)

// Chain makes what leads from a board's firmware to its verified root.
type Chain struct {
	base, scratch string
	settings      board.Settings
	// key is nil for a board that signs nothing.
	key            *bootkey.Key
	release        string
	kernel, initrd []byte
}

// NewChain takes the kernel of the Debian root in base. Its files last as long as the folder scratch.
func NewChain(base string, s board.Settings, key *bootkey.Key, scratch string) (c Chain, err error) {
	c = Chain{base: base, scratch: scratch, settings: s, key: key}
	if c.release, err = kernelRelease(base); err != nil {
		return Chain{}, err
	}
	var kernelErr, initrdErr error
	c.kernel, kernelErr = os.ReadFile(filepath.Join(base, kernelPrefix+c.release))
	c.initrd, initrdErr = os.ReadFile(filepath.Join(base, initrdPrefix+c.release))
	return c, errors.Join(kernelErr, initrdErr)
}

// BuildFiles is the folder of the Debian root that only the build needs.
func (c Chain) BuildFiles() string { return "/usr/lib/grub/" + platformOf(c.settings.Arch).grubFormat }

// ReplacedBy names a file of the chain that the board brings itself, or is empty.
func (c Chain) ReplacedBy(files tree.Tree) string {
	names := []string{BootConfig, kernelPrefix + c.release, initrdPrefix + c.release}
	if c.forUBoot() {
		names = append(names, fitImage)
	}
	for _, name := range names {
		if _, replaced := files[name]; replaced {
			return name
		}
	}
	return ""
}

func (c Chain) forUBoot() bool { return c.settings.OS.FIT != board.FIT{} }

// Files returns the root's files that contain its hash. Every root has [BootConfig], for disks whose GRUB is unsigned.
func (c Chain) Files(ctx context.Context) []output.BootFile {
	config := output.BootFile{Path: BootConfig, Room: 1, Filler: '#', Content: func(v output.Verity) ([]byte, error) {
		return []byte(bootConfig(c.release, c.arguments(v))), nil
	}}
	room := int64(len(c.kernel) + len(c.initrd) + overhead)
	switch {
	case c.forUBoot():
		fit := func(v output.Verity) ([]byte, error) { return c.fit(ctx, c.arguments(v)) }
		return []output.BootFile{config, {Path: fitImage, Room: room + devicetreeRoom, Content: fit}}
	case c.key != nil:
		signed := func(v output.Verity) ([]byte, error) { return c.signedKernel(ctx, c.arguments(v)) }
		return []output.BootFile{config, {Path: signedKernel, Room: room, Content: signed}}
	}
	return []output.BootFile{config}
}

func (c Chain) arguments(v output.Verity) string {
	own := []string{"boot=" + initramfsScriptName, v.Argument()}
	if c.key != nil {
		own = append(own, signedArguments)
	}
	return strings.Join(append(own, kernelArguments(c.settings)), " ")
}

// signedKernel has the unified kernel image, signed for the firmware and the TPM, and a signature of it for GRUB.
func (c Chain) signedKernel(ctx context.Context, arguments string) ([]byte, error) {
	image, err := os.ReadFile(filepath.Join(c.base, platformOf(c.settings.Arch).stub))
	if err != nil {
		return nil, err
	}
	image, err = uki.Join(image, uki.Section{Name: ".cmdline", Data: []byte(arguments)},
		uki.Section{Name: ".initrd", Data: c.initrd}, uki.Section{Name: ".linux", Data: c.kernel})
	if err != nil {
		return nil, err
	}
	if image, err = uki.WithPolicy(ctx, image, c.key); err != nil {
		return nil, err
	}
	file := filepath.Join(c.scratch, "keelson.efi")
	if err := os.WriteFile(file, image, 0o600); err != nil {
		return nil, err
	}
	if err := c.key.SignEFI(ctx, file); err != nil {
		return nil, fmt.Errorf("sign the kernel: %w", err)
	}
	if image, err = os.ReadFile(file); err != nil {
		return nil, err
	}
	signature, err := c.key.SignOpenPGP(ctx, image)
	if err != nil {
		return nil, err
	}
	return archiveOf(tree.Tree{
		"/keelson.efi": {Mode: 0o644, Source: file}, "/keelson.efi.sig": {Mode: 0o644, Text: string(signature)},
	})
}

func archiveOf(files tree.Tree) ([]byte, error) {
	var archive bytes.Buffer
	err := files.WriteTar(&archive)
	return archive.Bytes(), err
}
