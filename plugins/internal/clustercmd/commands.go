package clustercmd

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"keelson.dev/keelson/sdk"
)

// Commands returns "keelson cluster" and "keelson reset", for one of the engine's components.
func Commands(cluster Cluster) []sdk.Command {
	reset := subcommand{
		"reset", "--yes [--factory] [--force]", "Erase this node's cluster state and reboot", session.reset,
	}
	return []sdk.Command{{
		Name: "cluster", Usage: "SUBCOMMAND",
		Summary: `Manage members, join tokens and snapshots; "keelson cluster help" lists the subcommands`,
		Run: func(ctx context.Context, host *sdk.Host, call sdk.Invocation) error {
			if len(call.Args) == 0 || call.Args[0] == "help" {
				return help(call.Stdout)
			}
			for _, v := range subcommands() {
				if v.name == call.Args[0] {
					call.Args = call.Args[1:]
					return v.run(newSession(cluster, host, call, "cluster "+v.name+" "+v.usage), ctx)
				}
			}
			return fmt.Errorf(`there is no subcommand %q: "keelson cluster help" lists them`, call.Args[0])
		},
	}, {
		Name: reset.name, Usage: reset.usage, Summary: reset.summary,
		Run: func(ctx context.Context, host *sdk.Host, call sdk.Invocation) error {
			return reset.run(newSession(cluster, host, call, reset.name+" "+reset.usage), ctx)
		},
	}}
}

type subcommand struct {
	name, usage, summary string
	run                  func(session, context.Context) error
}

func subcommands() []subcommand {
	return []subcommand{
		{"members", "[--json]", "List the nodes, and which of them are etcd members", session.members},
		{"found", "--yes", "Create the site's cluster on this node, without waiting for the other nodes", session.found},
		{"invite", "--role ROLE [--valid 24h]", "Print a drop-in that lets a new node join", session.invite},
		{"tokens", "", "List the tokens that let a node join", session.tokens},
		{"revoke", "ID", "Stop accepting a token", session.revoke},
		{"rotate-ca", "", "Replace the certificate authorities, which revokes every key, token and kubeconfig so far",
			session.rotateCA},
		{"snapshot", "[--plain]",
			"Save the cluster's state and print the file's path or, with --plain, print the state unencrypted",
			session.snapshot},
		{"snapshot-key", "", "Print the secret key that decrypts this node's snapshots", session.snapshotKey},
		{"restore", restoreUsage, "Restore a one-node cluster from a snapshot or from this node's data, and reboot",
			session.restore},
		{"leave", "", "Take this node out of its cluster, and reboot", session.leave},
		{"remove-member", "NAME", "Remove a node that is permanently gone from the cluster", session.removeMember},
	}
}

func help(out io.Writer) error {
	var rows [][]string
	for _, v := range subcommands() {
		rows = append(rows, []string{"keelson cluster " + v.name + " " + v.usage, v.summary})
	}
	return printTable(out, rows)
}

// session is one run of a subcommand.
type session struct {
	sdk.Invocation
	cluster Cluster
	host    *sdk.Host
	flags   *flag.FlagSet
}

func newSession(cluster Cluster, host *sdk.Host, call sdk.Invocation, usage string) session {
	flags := flag.NewFlagSet(strings.TrimSpace(usage), flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	return session{call, cluster, host, flags}
}

// parse wants so many arguments after the flags.
func (s session) parse(arguments int) error {
	err := s.flags.Parse(s.Args)
	if err == nil && s.flags.NArg() != arguments {
		err = errors.New("wrong number of arguments")
	}
	return s.misuse(err)
}

func (s session) misuse(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w; usage: keelson %s", err, s.flags.Name())
}

// report prints a line unless the subcommand has failed.
func (s session) report(err error, line string) error {
	if err == nil {
		_, err = fmt.Fprintln(s.Stdout, line)
	}
	return err
}

func printTable(out io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = cmp.Or(row[i], "-")
		}
		_, _ = fmt.Fprintln(table, strings.Join(row, "\t")) // Flush reports it
	}
	return table.Flush()
}
