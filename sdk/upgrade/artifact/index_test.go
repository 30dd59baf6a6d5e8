package artifact

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk/upgrade"
)

func TestAnIndexGetsInTheWayOfNeitherTarNorAnOlderDevice(t *testing.T) {
	const index = "the chunks"
	for _, size := range []int{1, blockSize - 1, blockSize, blockSize + 1} {
		root := strings.Repeat("r", size)
		var file, slot bytes.Buffer
		err := Recipe{
			Release: upgrade.Release{Board: "box", Version: "2", Arch: "arm64"},
			Root:    strings.NewReader(root), Index: []byte(index),
		}.Write(&file)
		head, parsing := ParseHead(file.Bytes())
		if err := errors.Join(err, parsing); err != nil {
			t.Fatal(err)
		}
		members := map[string]string{}
		for archive := tar.NewReader(bytes.NewReader(file.Bytes())); ; {
			header, err := archive.Next()
			if err != nil {
				break
			}
			content, _ := io.ReadAll(archive)
			members[header.Name] = string(content)
		}
		found, err := head.Manifest.IndexFile(file.Bytes()[len(head.Bytes)+size:][:head.Manifest.Index.Size])
		if members[rootName] != root || members[indexName] != index || string(found) != index || err != nil {
			t.Errorf("with a root of %d bytes, tar finds %q, and a device the index %q: %v", size, members, found, err)
		}

		head.Manifest.Index = Blob{}
		content := bytes.NewReader(file.Bytes())
		stored, err := Measure(head.Stored(content))
		if err := errors.Join(err, head.Unpack(&slot, content)); err != nil || stored != head.Manifest.Stored ||
			head.FileSize() != content.Size() || slot.String() != root {
			t.Errorf("a device that knows of no index would refuse a root of %d bytes, or write another: %v", size, err)
		}
	}
}
