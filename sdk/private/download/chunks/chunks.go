// Package chunks cuts a file at places that its content decides, so that two versions of it share most of their
// chunks however far those have shifted. restic's chunker finds the places, and casync's index format lists them.
package chunks

import (
	"crypto/sha256"
	"errors"
	"io"
	"math/bits"

	"github.com/restic/chunker"
)

// polynomial is an arbitrary irreducible one. It must never change: a device would find none of a release's chunks.
const polynomial = chunker.Pol(0x3DA3358B4DC173)

// Chunk is a part of a file.
type Chunk struct {
	SHA256       [sha256.Size]byte
	Offset, Size int64
}

// Sizes decide where a file is cut. Average is a power of two, and is counted from Min on.
type Sizes struct{ Min, Average, Max uint64 }

// Index lists all the chunks of a file, in order.
type Index struct {
	Sizes  Sizes
	Chunks []Chunk
}

// NewIndex reads a file to its end.
func NewIndex(file io.Reader) (Index, error) {
	// Smaller chunks lose less around each change, and make the index larger.
	index := Index{Sizes: Sizes{Min: 8 << 10, Average: 16 << 10, Max: 128 << 10}}
	err := index.Sizes.cut(file, func(chunk Chunk) { index.Chunks = append(index.Chunks, chunk) })
	return index, err
}

// Find returns the offset in another file of each chunk that it has too. With an error, they are those found so far.
func (i Index) Find(other io.Reader) (map[[sha256.Size]byte]int64, error) {
	wanted, found := map[[sha256.Size]byte]bool{}, map[[sha256.Size]byte]int64{}
	for _, chunk := range i.Chunks {
		wanted[chunk.SHA256] = true
	}
	return found, i.Sizes.cut(other, func(chunk Chunk) {
		if wanted[chunk.SHA256] {
			delete(wanted, chunk.SHA256)
			found[chunk.SHA256] = chunk.Offset
		}
	})
}

func (s Sizes) cut(file io.Reader, use func(Chunk)) error {
	cutter := chunker.NewWithBoundaries(file, polynomial, uint(s.Min), uint(s.Max))
	cutter.SetAverageBits(bits.Len64(s.Average) - 1)
	for buffer := make([]byte, s.Max); ; {
		chunk, err := cutter.Next(buffer)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		use(Chunk{SHA256: sha256.Sum256(chunk.Data), Offset: int64(chunk.Start), Size: int64(chunk.Length)})
	}
}
