package timesync

import (
	"fmt"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
)

// longestPause bounds how late a peer with a better time is noticed. The host would let the plugin sleep far longer.
const longestPause = 5 * time.Minute

// status is ready with or without a source, since the device can do nothing about a missing one.
// Nothing announces that chronyd has found one, so it looks again soon after a change, and ever less often.
func (s situation) status() sdk.Status {
	offset := s.tracking.ahead.Round(time.Microsecond)
	status := sdk.Ready().
		WithOutput(sdk.OutputDetail, fmt.Sprintf("source %s, offset %+.6fs", s.source(), offset.Seconds())).
		WithRecheck(min(max(s.age/4, time.Second), longestPause))
	if offset.Abs() > 2*tolerance {
		status = status.WithWarning("the clock is %s off, and chronyd has not set it: give it the capability CAP_SYS_TIME",
			offset.Abs().Round(time.Second))
	}
	if warning := s.warning(); warning != "" && s.age >= patience {
		status = status.WithWarning("%s", warning)
	}
	return status
}

func (s situation) source() string {
	switch {
	case s.followsServer():
		return "server " + s.tracking.source.String()
	case s.follows():
		return "node " + s.tracking.source.String()
	case s.told.Rank.isOrphan():
		return "this node's own clock"
	}
	return "none"
}

func (s situation) warning() string {
	// A peer below the orphans' stratum has a server.
	hasUpstream := s.followsServer() || (s.follows() && s.tracking.stratum < int(settled))
	switch {
	case hasUpstream:
		return ""
	case len(s.servers) > 0:
		return fmt.Sprintf(`no time comes from %s: see "chronyc selectdata"`, strings.Join(s.servers, " or "))
	case s.told.Rank == settled:
		return ""
	case s.told.Rank == guessing:
		return "the site's time may be behind, since no node has a working hardware clock: set servers"
	case len(s.peers) > 0:
		return "no other node of the site gives the time: turn this plugin on there, or set servers"
	}
	return "nothing gives the time, since DHCP names no server and the node has no peers: set servers"
}
