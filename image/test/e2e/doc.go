// Package e2e contains the scenarios that boot lab nodes. They have the build tag
// e2e and need root: run them with `sudo make e2e`.
//
// A scenario's name begins with its area, as in TestBoot. Package scenario has
// what they share.
package e2e
