package osupgrade

import (
	"time"

	"keelson.dev/keelson/plugins/internal/maintenance"
)

// Window is when a node may be drained and rebooted.
type Window = maintenance.Window

// Closed says why the window is closed. It is empty if it is open or there is none.
func (u Upgrade) Closed(now time.Time) string {
	if u.Spec.Window == nil {
		return ""
	}
	return u.Spec.Window.Closed(now, u.CreationTimestamp)
}
