package publish

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"keelson.dev/keelson/sdk/private/appbundle"
	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/private/download"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// file is a release or a bundle on this machine.
type file struct {
	path  string
	offer channel.Offer
}

var errDamaged = errors.New("its content does not match its manifest; copy or make it again")

func readFiles(paths []string) (files []file, _ error) {
	for _, path := range paths {
		offer, err := describe(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		at := slices.IndexFunc(files, func(f file) bool { return sameVersion(offer)(f.offer) })
		if at < 0 {
			files = append(files, file{path, offer})
		} else if files[at].offer.File != offer.File {
			return nil, fmt.Errorf("%s and %s are both %s; give only one", files[at].path, path, offer)
		}
	}
	return files, nil
}

// describe checks all of a file, so that no site spends its link on one that it must refuse.
func describe(path string) (offer channel.Offer, _ error) {
	info, err := os.Stat(path)
	if err != nil {
		return offer, errors.Unwrap(err)
	} else if !info.Mode().IsRegular() {
		return offer, errors.New("this is not a file; name each release and bundle")
	}
	content, err := os.Open(path)
	if err != nil {
		return offer, errors.Unwrap(err)
	}
	defer func() { _ = content.Close() }()
	whole := io.NewSectionReader(content, 0, info.Size())
	start, err := io.ReadAll(io.LimitReader(content, artifact.MaxHead))
	switch { // a tar archive starts with its first member's name
	case err != nil:
	case bytes.HasPrefix(start, []byte("manifest.json\x00")):
		offer, err = describeRelease(start, whole)
	case bytes.HasPrefix(start, []byte("app.json\x00")):
		offer, err = describeBundle(whole)
	default:
		err = errors.New("this is neither a release from `keelson-image release` nor a bundle from `keelson-image app`")
	}
	if err == nil {
		offer.File, err = artifact.Measure(io.NewSectionReader(content, 0, info.Size()))
	}
	return offer, err
}

func describeRelease(start []byte, whole *io.SectionReader) (channel.Offer, error) {
	head, err := artifact.ParseHead(start)
	switch {
	case err != nil:
		return channel.Offer{}, err
	case head.Signature == "":
		return channel.Offer{}, errors.New("the release is not signed, so devices would refuse it; make it with --key")
	case whole.Size() != head.FileSize():
		return channel.Offer{}, download.WrongSize(whole.Size(), head.FileSize())
	}
	m := head.Manifest
	return channel.Offer{
		Board: m.Board, Arch: m.Arch, Version: m.Version, Built: m.Built.UTC(), Kubernetes: m.Kubernetes,
		DowngradeFrom: m.DowngradeFrom, Content: m.Root.SHA256,
	}, checkBlob(head.Stored(whole), m.Stored)
}

func describeBundle(whole *io.SectionReader) (channel.Offer, error) {
	head, err := appbundle.ReadHead(whole)
	if err != nil {
		return channel.Offer{}, err
	} else if whole.Size() != head.FileSize {
		return channel.Offer{}, download.WrongSize(whole.Size(), head.FileSize)
	}
	m := head.Manifest
	for _, blob := range m.Blobs() {
		extent, carried := head.Extents[blob]
		if !carried {
			return channel.Offer{}, fmt.Errorf("it leaves out what %s has, so a site that missed that could not install it; "+
				"make it without --from, as devices fetch only what they lack anyway", head.Base)
		}
		var content io.Reader = io.NewSectionReader(whole, extent.Offset, extent.Size)
		if extent.Gzipped {
			if content, err = gzip.NewReader(content); err != nil {
				return channel.Offer{}, errDamaged
			}
		}
		if err := checkBlob(content, blob); err != nil {
			return channel.Offer{}, err
		}
	}
	return channel.Offer{
		App: m.Name, Board: m.Board, Arch: m.Arch, Version: m.Version, Content: appbundle.Identify(head.Signed).SHA256,
	}, nil
}

func checkBlob(content io.Reader, want artifact.Blob) error {
	if got, err := artifact.Measure(io.LimitReader(content, want.Size+1)); err != nil || got != want {
		return errors.Join(errDamaged, err)
	}
	return nil
}
