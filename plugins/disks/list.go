package disks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"text/tabwriter"

	"keelson.dev/keelson/sdk"
)

// command is "keelson disks".
func (m manager) command(ctx context.Context, host *sdk.Host, call sdk.Invocation) error {
	unlock := len(call.Args) == 2 && call.Args[0] == "unlock"
	if len(call.Args) > 0 && !unlock {
		return errors.New("usage: keelson disks [unlock NAME]")
	}
	v, err := readView(ctx, host)
	if err != nil {
		return err
	}
	s, err := m.survey(ctx, host, v)
	if err != nil {
		return err
	} else if unlock {
		return s.adopt(ctx, call.Args[1], call.Stdin)
	}
	return s.list(call.Stdout)
}

func (s survey) list(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "DEVICE\tDISK\tSTATE\tPORT") // Flush reports a failure
	for _, d := range s.drives {
		state := cmp.Or(d.unusable, "has "+d.contents.String())
		if owner := cmp.Or(d.mountedAs, s.ownerOf(d)); owner != "" {
			state = "data disk " + owner
		} else if d.unusable == "" && d.isBlank() {
			state = "blank"
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", d.path(), d.identity(), state, d.port(s.host))
	}
	return table.Flush()
}

// byArrival is the end of a path in sysfs, whose numbers depend on the order in which disks appear.
var byArrival = regexp.MustCompile(`/(host\d+|virtio\d+|nvme|mmc_host)/.*$`)

// port returns a value for path that needs no udev.
func (d device) port(host *sdk.Host) string {
	dir, _ := filepath.EvalSymlinks(d.sysfs(host, "")) // a disk that has just gone has none
	return byArrival.ReplaceAllString(strings.TrimPrefix(dir, strings.TrimSuffix(host.Path("/"), "/")), "")
}
