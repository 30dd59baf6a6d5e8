package images

import (
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
)

// verifiedFor is shorter than the period of the Check that catches what no event tells of.
const verifiedFor = 4 * time.Minute

// verified lists the images that were found in order, until containerd reports
// a change. Looking one up takes several calls, and an add-on with a dozen is
// checked whenever any of its pods changes: on a slow board that starves the imports.
type verified struct {
	mu     sync.Mutex
	images map[imageVersion]time.Time
}

type imageVersion struct {
	name   string
	target digest.Digest
	extent extent
}

// lookUp says whether the image is listed. Calling add lists it, unless there has been a change since.
func (v *verified) lookUp(image imageVersion) (listed bool, add func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.images == nil {
		v.images = map[imageVersion]time.Time{}
	}
	current := v.images
	at, listed := current[image]
	return listed && time.Since(at) < verifiedFor, func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		current[image] = time.Now()
	}
}

func (v *verified) forget() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.images = nil
}
