// Package errkind lets an error match a sentinel error, and leaves its text as it is.
package errkind

// Mark returns an error that has err's text and also matches kind.
func Mark(err, kind error) error {
	if err == nil {
		return nil
	}
	return markedError{error: err, kind: kind}
}

type markedError struct {
	error
	kind error
}

func (e markedError) Unwrap() []error { return []error{e.error, e.kind} }
