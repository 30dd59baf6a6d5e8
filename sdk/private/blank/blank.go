// Package blank looks for data on a disk that has no signature of a filesystem or partition table.
package blank

import (
	"bytes"
	"io"
	"slices"
)

const (
	// EndSize reaches past the start of a first partition, whose table may have been erased.
	EndSize = 4 << 20
	// Samples between the ends find a disk whose ends alone were erased, if it was well filled.
	samples, sampleSize = 32, 64 << 10
	alignment           = 4096
)

// Sample reads both ends of a disk of at least [EndSize], and some of what is between.
func Sample(disk io.ReaderAt, size int64, see func([]byte)) error {
	var offsets []int64
	for offset := int64(0); offset < EndSize; offset += sampleSize {
		offsets = append(offsets, offset, size-offset-sampleSize)
	}
	for i := range int64(samples) {
		offsets = append(offsets, size/samples*i/alignment*alignment)
	}
	slices.Sort(offsets)
	data := make([]byte, sampleSize)
	for _, offset := range offsets {
		if _, err := disk.ReadAt(data, offset); err != nil {
			return err
		}
		see(data)
	}
	return nil
}

// IsErased allows for flash that reads as all ones.
func IsErased(data []byte) bool {
	return bytes.Count(data, []byte{0}) == len(data) || bytes.Count(data, []byte{0xff}) == len(data)
}
