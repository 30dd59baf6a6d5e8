package cache

import (
	"crypto/sha256"
	"fmt"
)

// Key returns name with a short hash of the inputs appended.
func Key(name string, inputs ...string) string {
	h := sha256.New()
	for _, input := range inputs {
		_, _ = fmt.Fprintf(h, "%d:%s", len(input), input)
	}
	return fmt.Sprintf("%s-%x", name, h.Sum(nil)[:8])
}
