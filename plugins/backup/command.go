package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"keelson.dev/keelson/sdk"
)

const usage = "now [--metered] [--take-over] | list [--json] | restore [--metered] FOLDER"

func (n node) command() sdk.Command {
	return sdk.Command{
		Name: sdk.Backup, Usage: usage, Summary: "Make a backup now, list the backups, or bring back a folder that is gone",
		Run: n.runCommand,
	}
}

func (n node) runCommand(ctx context.Context, host *sdk.Host, call sdk.Invocation) error {
	flags := map[string]bool{}
	words := slices.DeleteFunc(slices.Clone(call.Args), func(arg string) bool {
		if strings.HasPrefix(arg, "-") {
			flags[arg] = true
		}
		return flags[arg]
	})
	is := func(name string, operands int, allowed ...string) bool {
		known := slices.DeleteFunc(allowed, func(flag string) bool { return !flags[flag] })
		return len(words) == 1+operands && words[0] == name && len(known) == len(flags)
	}
	n.Metered = n.Metered || flags["--metered"]
	switch {
	case is("now", 0, "--metered", "--take-over"):
		return exclusively(ctx, host, func() error {
			return n.takeNow(ctx, host, takeOptions{takeOver: flags["--take-over"]}, call)
		})
	case is("list", 0, "--json"):
		return n.list(ctx, host, flags["--json"], call.Stdout)
	case is("restore", 1, "--metered"):
		return exclusively(ctx, host, func() error { return n.restoreOne(ctx, host, call.Path(words[1]), call) })
	}
	return errors.New("usage: keelson backup " + usage)
}

func (n node) takeNow(ctx context.Context, host *sdk.Host, options takeOptions, call sdk.Invocation) error {
	if err := n.requireUnmetered(ctx, host); err != nil {
		return fmt.Errorf("%w: add --metered to use it this once", err)
	}
	if s, err := readState(ctx, host); err != nil || s.Restoring != nil {
		return errors.Join(err, errors.New(`this device has not finished its restore: "keelson status" shows each step`))
	}
	made, problem := n.take(ctx, host, options)
	if err := errors.Join(problem, noteAttempt(ctx, host, problem)); err != nil {
		return err
	}
	if len(made.Changing) > 0 {
		_, _ = fmt.Fprintln(call.Stderr, "warning:", changingWarning(made.Changing)) // the status has it too
	}
	_, err := fmt.Fprintf(call.Stdout, "Backup %d is in %s.\n", made.Number, made.Repository)
	return err
}

// listed is a backup as "keelson backup list" shows it.
type listed struct {
	Number       int       `json:"number"`
	Time         time.Time `json:"time"`
	Node         string    `json:"node"`
	ClusterState bool      `json:"clusterState"`
	Folders      []string  `json:"folders"`
	Changing     []string  `json:"changing"`
	// Size is that of the files, and Added what the repository grew by, in bytes.
	Size  int64 `json:"size"`
	Added int64 `json:"added"`
}

func (n node) list(ctx context.Context, host *sdk.Host, asJSON bool, out io.Writer) error {
	_, all, err := n.readCatalog(ctx, host)
	if err != nil {
		return err
	}
	rows := []listed{}
	for _, b := range all.backups() {
		rows = append(rows, listed{
			Number: b.head.count(numberTag), Time: b.head.Time.UTC(), Node: b.head.Hostname,
			ClusterState: b.head.count(membersTag) > 0,
			Folders:      append([]string{}, b.folders.Paths...), Changing: append([]string{}, b.head.values(changingTag)...),
			Size:  b.head.Summary.Size + b.folders.Summary.Size,
			Added: b.head.Summary.Added + b.folders.Summary.Added + b.paused.Summary.Added,
		})
	}
	if asJSON {
		return json.NewEncoder(out).Encode(rows)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "NUMBER\tTIME\tNODE\tCLUSTER STATE\tFOLDERS\tCHANGING\tSIZE\tADDED") // Flush reports it
	for _, row := range rows {
		_, _ = fmt.Fprintf(table, "%d\t%s\t%s\t%t\t%d\t%d\t%.1f MiB\t%.1f MiB\n", row.Number, row.Time.Format(time.RFC3339),
			row.Node, row.ClusterState, len(row.Folders), len(row.Changing),
			float64(row.Size)/(1<<20), float64(row.Added)/(1<<20))
	}
	return table.Flush()
}

func (n node) readCatalog(ctx context.Context, host *sdk.Host) (repository, catalog, error) {
	r, err := n.open(host)
	if err != nil {
		return r, nil, err
	}
	all, _, err := r.catalog(ctx)
	return r, all, err
}

// restoreOne takes the newest backup that has the folder.
func (n node) restoreOne(ctx context.Context, host *sdk.Host, folder string, call sdk.Invocation) error {
	r, all, err := n.readCatalog(ctx, host)
	if err != nil {
		return err
	}
	for _, b := range slices.Backward(all.backups()) {
		if !slices.Contains(b.folders.Paths, host.Path(folder)) {
			continue
		}
		err := n.whileUnmetered(ctx, host, func(ctx context.Context) error {
			return r.restoreFolder(ctx, b, host.Path(folder))
		})
		if errors.Is(err, errOccupied) {
			return fmt.Errorf("%w: move it away first", err)
		} else if err != nil {
			return err
		}
		if slices.Contains(b.head.values(changingTag), folder) {
			_, _ = fmt.Fprintln(call.Stderr, "warning: it changed while it was backed up, so its files may not fit together")
		}
		_, err = fmt.Fprintf(call.Stdout, "%s is restored from backup %d.\n", folder, b.head.count(numberTag))
		return err
	}
	return fmt.Errorf(`no backup has the folder %s: "keelson backup list --json" names those that each has`, folder)
}
