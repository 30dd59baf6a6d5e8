package wire

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/hashicorp/go-hclog"
)

// recovering turns a panic into an error that has its cause and place, so that
// one component's mistake does not cut short the calls of the others.
func recovering(ctx context.Context, log hclog.Logger, method string, handle func(context.Context) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s panicked at %s: %v", filepath.Base(method), panicSite(), cause)
			log.Error(err.Error(), "stack", string(debug.Stack()))
		}
	}()
	return handle(ctx)
}

// panicSite returns the first frame below the runtime's own.
func panicSite() string {
	const ownFrames = 3 // Callers, panicSite and the deferred function
	callers := make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(ownFrames, callers)])
	for {
		frame, more := frames.Next()
		inRuntime := strings.HasPrefix(frame.Function, "runtime.") || strings.HasPrefix(frame.Function, "internal/runtime/")
		if !inRuntime || !more {
			return fmt.Sprintf("%s:%d", filepath.Base(frame.File), frame.Line)
		}
	}
}
