//go:build e2e

package rig

// WithTool returns the same lab, driven by another keelson-image, such as an older release's.
func (l Lab) WithTool(tool string) Lab {
	l.tool = tool
	return l
}
