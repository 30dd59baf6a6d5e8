package installer

import (
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
)

const (
	// PayloadPartition names the partition that makes a disk an installer stick. It contains a squashfs.
	PayloadPartition = "keelson-install"
	// PlanFile is where the payload has its [Plan].
	PlanFile = "plan.json.gz"
	// DataPartition names the persistent partition, which an installed disk has and a stick does not.
	DataPartition = "keelson-data"
)

// Plan says what a stick installs.
type Plan struct {
	// Title names the board and its version.
	Title string `json:"title"`
	// DiskSize is the least that a disk must have, in bytes.
	DiskSize int64 `json:"diskSize"`
	// Partitions begin with the boot partition, at 1 MiB. The last is made to reach the end of the disk.
	Partitions []PlannedPartition `json:"partitions"`
	// Devices is empty on a stick that installs on any device, with no drop-in.
	Devices []Device `json:"devices,omitempty"`
}

// PlannedPartition is a partition, and what it begins with.
type PlannedPartition struct {
	Partition
	Content File `json:"content"`
}

// Device is one that the stick has a drop-in for.
type Device struct {
	// Name is SITE/NODE.
	Name   string `json:"name"`
	Serial string `json:"serial,omitempty"`
	// MACs are in lower case, with colons.
	MACs   []string `json:"macs,omitempty"`
	DropIn File     `json:"dropIn"`
}

// File is one in the payload.
type File struct {
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// Describe returns the File that has this content.
func Describe(path string, content io.Reader) (File, error) {
	hash := sha256.New()
	size, err := io.CopyBuffer(hash, content, make([]byte, chunkSize))
	return File{path, size, hex.EncodeToString(hash.Sum(nil))}, err
}

func (f File) verify(content io.Reader) error {
	found, err := Describe(f.Path, content)
	if err == nil && found != f {
		return errors.New("its checksum is wrong")
	}
	return err
}

func (f File) verifyIn(payload fs.FS) error {
	content, err := payload.Open(f.Path)
	if err == nil {
		err = errors.Join(f.verify(content), content.Close())
	}
	return damaged(f.Path, err)
}

func damaged(path string, err error) error {
	if err != nil {
		return fmt.Errorf("the stick is damaged, so write it again or take another: %s: %w", path, err)
	}
	return nil
}

// Encode writes the content of [PlanFile]. It is compressed for the sake of gzip's checksum.
func (p Plan) Encode(w io.Writer) error {
	packed := gzip.NewWriter(w)
	return errors.Join(json.NewEncoder(packed).Encode(p), packed.Close())
}

// ReadPlan returns a payload's plan.
func ReadPlan(payload fs.FS) (plan Plan, err error) {
	defer func() { err = damaged(PlanFile, err) }()
	file, err := payload.Open(PlanFile)
	if err != nil {
		return plan, err
	}
	defer func() { _ = file.Close() }()
	unpacked, err := gzip.NewReader(file)
	if err != nil {
		return plan, err
	}
	text, err := io.ReadAll(unpacked)
	if err != nil {
		return plan, err
	}
	if err := json.Unmarshal(text, &plan); err != nil {
		return plan, err
	}
	if len(plan.Partitions) == 0 || plan.Partitions[0].offset() != markOffset {
		return plan, errors.New("it has no boot partition at 1 MiB")
	}
	return plan, nil
}
