package trim

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

func TestGarbageGoesBackOnlyOnceWorkHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 64 << 20
		var trimmer Trimmer
		garbage := make([]byte, size)
		for range 3 {
			trimmer.Worked()
			time.Sleep(quietFor - time.Second)
		}
		if synctest.Wait(); trimmer.kept.Load() != 0 {
			t.Error("it trimmed in the middle of work")
		}
		runtime.KeepAlive(garbage)
		time.Sleep(time.Second)
		if synctest.Wait(); retained() > size/2 {
			t.Errorf("the heap still holds %d bytes", retained())
		}
	})
}
