package rootimage

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strconv"

	"keelson.dev/keelson/image/build/output"
)

var verityArgument = regexp.MustCompile(`keelson\.verity=([0-9a-f]{64}):(\d{1,12})\b`)

// checkHashTree refuses a verified root that has been unpacked and packed again, or has lost its end.
func checkHashTree(ctx context.Context, files filesystem, name string) error {
	script, err := readFile(ctx, files, bootConfig)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	argument := verityArgument.FindSubmatch(script)
	if argument == nil {
		return nil
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	blocks, _ := strconv.ParseInt(string(argument[2]), 10, 64) // it is all digits
	tree := make([]byte, output.VerityBlock)
	_, topErr := file.ReadAt(tree, blocks*output.VerityBlock)
	top := sha256.Sum256(tree)
	_, endErr := file.ReadAt(tree, (blocks+treeBlocks(blocks)-1)*output.VerityBlock)
	if err := errors.Join(topErr, endErr); err != nil && !errors.Is(err, io.EOF) {
		return err
	} else if err != nil || hex.EncodeToString(top[:]) != string(argument[1]) {
		return fmt.Errorf("it lacks the hash tree that its %s names, so it has been repacked or truncated; "+
			"add your own files with build.files, and give the file as it was built", bootConfig)
	}
	return nil
}

// treeBlocks is the size of the hash tree over so many blocks.
func treeBlocks(blocks int64) (size int64) {
	const hashesPerBlock = output.VerityBlock / sha256.Size
	for blocks > 1 {
		blocks = (blocks + hashesPerBlock - 1) / hashesPerBlock
		size += blocks
	}
	return size
}
