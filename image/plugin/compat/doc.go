// Package compat tests that what vendors wrote and built from an earlier release
// still works. It takes that release from the git history, and has only tests.
package compat
