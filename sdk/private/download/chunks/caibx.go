package chunks

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"math"
)

// A .caibx file is a header, an item for each chunk, and a tail, all little-endian.
const (
	indexType  = 0x96824d9c7b129ff9
	tableType  = 0xe75b9e112f17417d
	tailMarker = 0x4b4f050e5549ecd1
	// indexSize is the part of the header that comes before the table.
	indexSize = 48
	// sha512Flag would mean that the chunks are named by SHA-512/256.
	sha512Flag = 1 << 61

	// smallest is the chunker's window, and largest bounds a device's memory.
	smallest, largest = 64, 16 << 20
)

type header struct {
	Size, Type, Flags    uint64
	Sizes                Sizes
	TableSize, TableType uint64
}

type item struct {
	End    uint64
	SHA256 [sha256.Size]byte
}

type tail struct{ _, _, TableOffset, TableSize, Marker uint64 }

// Bytes returns the index as a .caibx file.
func (i Index) Bytes() []byte {
	var file bytes.Buffer
	put := func(value any) { _ = binary.Write(&file, binary.LittleEndian, value) } // each has a fixed size
	put(header{Size: indexSize, Type: indexType, Sizes: i.Sizes, TableSize: math.MaxUint64, TableType: tableType})
	for _, chunk := range i.Chunks {
		put(item{End: uint64(chunk.Offset + chunk.Size), SHA256: chunk.SHA256})
	}
	put(tail{TableOffset: indexSize, TableSize: uint64(file.Len() - indexSize + binary.Size(tail{})), Marker: tailMarker})
	return file.Bytes()
}

// Parse reads the .caibx of a file of that size.
func Parse(caibx []byte, size int64) (Index, error) {
	var h header
	start, err := binary.Decode(caibx, binary.LittleEndian, &h)
	if err != nil || h.Type != indexType || h.TableType != tableType || h.Flags&sha512Flag != 0 {
		return Index{}, errors.New("it is not a casync index of SHA-256 digests")
	}
	if s := h.Sizes; s.Min < smallest || s.Average < s.Min || s.Max < s.Average || s.Max > largest {
		return Index{}, errors.New("its chunks are too small or too large")
	}
	items := make([]item, max(0, len(caibx)-start-binary.Size(tail{}))/binary.Size(item{}))
	if _, err := binary.Decode(caibx[start:], binary.LittleEndian, items); err != nil {
		return Index{}, err
	}
	index, offset := Index{Sizes: h.Sizes, Chunks: make([]Chunk, len(items))}, uint64(0)
	for n, item := range items {
		if item.End <= offset || item.End-offset > h.Sizes.Max {
			return Index{}, errors.New("its chunks are out of order, or larger than it allows")
		}
		index.Chunks[n] = Chunk{SHA256: item.SHA256, Offset: int64(offset), Size: int64(item.End - offset)}
		offset = item.End
	}
	if offset != uint64(size) {
		return Index{}, errors.New("its chunks do not add up to the file")
	}
	return index, nil
}
