// Package private is the parent of the packages that the host, the image builder,
// Keelson's own plugins and the SDK must share. Go's "internal" cannot express
// that, since they live in different top folders.
//
// They are not for vendors, and carry no promise: any name in them may change or
// go in any release. No public package of the SDK has one of their types in a signature.
package private
