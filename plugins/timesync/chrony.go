package timesync

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
)

// These are also in the script that starts chronyd.
const (
	commandSocket = "/run/chrony/chronyd.sock"
	pidFile       = "/run/chrony/chronyd.pid"
	// sourcesDir is outside [sdk.RunDir], since chronyd reads it after it has given up root.
	sourcesDir  = "/run/keelson-time"
	serversFile = sourcesDir + "/servers.sources"
	peersFile   = sourcesDir + "/peers.sources"
)

func chronyc(commands ...string) sdk.Program {
	return sdk.Program{Name: "chronyc", Args: append([]string{"-h", commandSocket, "-n", "-c", "-m"}, commands...)}
}

// tracking is what chronyd does at the moment.
type tracking struct {
	// source is the one that it follows, if any, and stratum is that source's.
	source  netip.Addr
	stratum int
	// ahead is the lead of the system clock over the time that chronyd holds to be right.
	ahead time.Duration
}

func readTracking(ctx context.Context, host *sdk.Host) (t tracking, err error) {
	output, err := host.Programs.Query(ctx, chronyc("tracking", "sources"))
	if err != nil {
		return t, err
	}
	report, sources, _ := strings.Cut(string(output), "\n")
	const correctionField = 4
	fields := strings.Split(report, ",")
	if len(fields) <= correctionField {
		return t, fmt.Errorf("chronyc reported %q, which is no line of its tracking", report)
	}
	correction, err := time.ParseDuration(fields[correctionField] + "s")
	t.ahead = -correction
	// The report itself names a source that chronyd has long ceased to follow.
	for line := range strings.Lines(sources) {
		const state, address, stratum, reach = 1, 2, 3, 5
		// One that no longer answers stays selected until there is a better one.
		if fields := strings.Split(line, ","); len(fields) > reach && fields[state] == "*" && fields[reach] != "0" {
			var addressErr, stratumErr error
			t.source, addressErr = netip.ParseAddr(fields[address])
			t.stratum, stratumErr = strconv.Atoi(fields[stratum])
			err = errors.Join(err, addressErr, stratumErr)
		}
	}
	return t, err
}
