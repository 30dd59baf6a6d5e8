package main

import (
	"context"
	"strconv"
	"strings"

	"keelson.dev/keelson/host/operator/report"
)

// usage is the memory that some processes have, and what they have used since they began.
type usage struct {
	// memory is their proportional set size, in MiB.
	memory  float64
	seconds float64
	// written counts the bytes that they have had written to a disk.
	written float64
}

// processes stands for the IDs of the host and of the plugins that are awake when the shell reads it.
// What the others have used, the host's count of its children has.
func processes(device report.Device) []string {
	host := strconv.Itoa(device.PID)
	return []string{host, "$(pgrep --parent " + host + ")"}
}

// usage takes words that the shell turns into process IDs, and fails if one is gone. To the
// scheduler's count, which is finer than clock ticks, it adds the children that they have waited for.
func (n node) usage(ctx context.Context, ids ...string) (u usage, err error) {
	err = n.numbers(ctx, `for id in `+strings.Join(ids, " ")+`; do
	cat /proc/$id/smaps_rollup /proc/$id/io
	awk '{print "Seconds:", $1 / 1e9}' /proc/$id/task/*/schedstat
	awk '{print "Seconds:", ($16 + $17) / 100}' /proc/$id/stat
done >/run/usage
awk '{sum[$1] += $2} END {printf "%f %f %.0f", sum["Pss:"] / 1024, sum["Seconds:"], sum["write_bytes:"]}' /run/usage`,
		&u.memory, &u.seconds, &u.written)
	return u, err
}
