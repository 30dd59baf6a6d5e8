// Package progress lets a long call say what it waits for, so that status can
// show it and the stall limit can tell slow from stuck.
package progress

import "context"

// Reporter receives a sentence that follows "waiting for", and a token that
// changes whenever work gets done.
type Reporter func(waitingFor, token string)

type contextKey struct{}

// With returns a context whose reports go to reporter.
func With(ctx context.Context, reporter Reporter) context.Context {
	return context.WithValue(ctx, contextKey{}, reporter)
}

// Report tells the context's reporter, if it has one. It does not block.
func Report(ctx context.Context, waitingFor, token string) {
	if reporter, ok := ctx.Value(contextKey{}).(Reporter); ok {
		reporter(waitingFor, token)
	}
}
