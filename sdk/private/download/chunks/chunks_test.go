package chunks

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
)

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	return data
}

func TestChunksAreFoundWhereverTheyHaveMoved(t *testing.T) {
	file := noise(4 << 20)
	older := slices.Concat([]byte("x"), file[2<<20:], file[:2<<20])
	index, err := NewIndex(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	found, err := index.Find(bytes.NewReader(older))
	if missing := len(index.Chunks) - len(found); err != nil || missing > 8 {
		t.Errorf("%d of %d chunks are missing: %v", missing, len(index.Chunks), err)
	}
	for _, chunk := range index.Chunks {
		if offset, ok := found[chunk.SHA256]; ok && sha256.Sum256(older[offset:offset+chunk.Size]) != chunk.SHA256 {
			t.Errorf("the chunk at %d is not at %d", chunk.Offset, offset)
		}
	}
}

// A device cuts its slot with the code of its own release, so a new version of the library must cut as this one does.
func TestTheCutsStayWhereTheyAre(t *testing.T) {
	index, err := NewIndex(bytes.NewReader(noise(1 << 20)))
	if got := fmt.Sprintf("%.8x", sha256.Sum256(index.Bytes())); got != "61c4dcdc5fa11fa9" || err != nil {
		t.Errorf("the index has the digest %s: %v", got, err)
	}
}

// The file is from: seq 100000 >numbers; casync make --digest=sha256 numbers.caibx numbers
func TestTheFormatIsThatOfCasync(t *testing.T) {
	var numbers bytes.Buffer
	for n := range 100000 {
		fmt.Fprintln(&numbers, n+1)
	}
	caibx, err := os.ReadFile("testdata/numbers.caibx")
	if err != nil {
		t.Fatal(err)
	}
	index, err := Parse(caibx, int64(numbers.Len()))
	if err != nil {
		t.Fatal(err)
	}
	for _, chunk := range index.Chunks {
		if sha256.Sum256(numbers.Bytes()[chunk.Offset:][:chunk.Size]) != chunk.SHA256 {
			t.Errorf("the chunk at %d has another digest", chunk.Offset)
		}
	}
	const afterFlags = 24 // which say how casync would pack a folder
	if !bytes.Equal(index.Bytes()[afterFlags:], caibx[afterFlags:]) {
		t.Error("it is written back differently")
	}
	for length := range len(caibx) {
		if _, err := Parse(caibx[:length], int64(numbers.Len())); err == nil {
			t.Fatalf("its first %d bytes pass for an index", length)
		}
	}
}
