package localstorage

import (
	"encoding/json"

	"keelson.dev/keelson/sdk"
)

// reportAnnotation is on a Node for as long as the control planes have something to do for it.
const reportAnnotation = "keelson.dev/local-volumes"

// report is what a node has done to its folders. It names no path, so a node cannot have one put in a volume.
type report struct {
	// Made has the folders that wait for a PersistentVolume, by its name.
	Made map[string]place `json:"made,omitempty"`
	// Erased names the PersistentVolumes whose folders are gone.
	Erased []string `json:"erased,omitempty"`
}

// reportOf takes an unreadable report for an empty one, which the node then writes again.
func reportOf(node sdk.Object) (r report) {
	if json.Unmarshal([]byte(node.String("metadata", "annotations", reportAnnotation)), &r) != nil {
		return report{}
	}
	return r
}

// String returns the annotation's value, which is empty if there is nothing to report.
func (r report) String() string {
	if len(r.Made)+len(r.Erased) == 0 {
		return ""
	}
	text, _ := json.Marshal(r) // plain data
	return string(text)
}
