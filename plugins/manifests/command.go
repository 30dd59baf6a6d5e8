package manifests

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"time"

	"keelson.dev/keelson/plugins/internal/appcall"
	"keelson.dev/keelson/plugins/manifests/internal/history"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/retry"
)

const (
	commandUsage = "install FILE|URL [--allow-downgrade] [--if-new] [--detach] | list [--json] | " +
		"rollback NAME | retry NAME | remove NAME | cancel"
	// watchPeriod paces a command's wait, which the host does not wake.
	watchPeriod = 200 * time.Millisecond
)

func (a *apps) command() sdk.Command {
	return sdk.Command{
		Name: "app", Usage: commandUsage, Summary: "Install an app's bundle, list the apps, or roll one back",
		Run: func(ctx context.Context, host *sdk.Host, call sdk.Invocation) error {
			s := &session{apps: a, Invocation: call, host: host, flags: flag.NewFlagSet("app", flag.ContinueOnError)}
			s.flags.SetOutput(io.Discard)
			if len(call.Args) == 0 {
				return s.list(ctx)
			}
			run := map[string]func(context.Context) error{
				"install": s.install, "list": s.list, "rollback": s.rollBack, "retry": s.retry, "remove": s.remove,
				"cancel": s.cancel, appcall.InstallCall: s.installForProgram,
			}[call.Args[0]]
			if run == nil {
				return fmt.Errorf("there is no subcommand %q; usage: keelson app %s", call.Args[0], commandUsage)
			}
			s.Args = call.Args[1:]
			return run(ctx)
		},
	}
}

// session is one run of "keelson app".
type session struct {
	*apps
	sdk.Invocation
	host  *sdk.Host
	flags *flag.FlagSet
	// said is the last line about progress.
	said string
}

// parse takes flags before and after the arguments, and returns the first of those.
func (s *session) parse(arguments int) (string, error) {
	var words []string
	err := s.flags.Parse(s.Args)
	for err == nil && s.flags.NArg() > 0 {
		words = append(words, s.flags.Arg(0))
		err = s.flags.Parse(s.flags.Args()[1:])
	}
	if err == nil && len(words) != arguments {
		err = errors.New("wrong number of arguments")
	}
	if err != nil {
		return "", fmt.Errorf("%w; usage: keelson app %s", err, commandUsage)
	}
	return append(words, "")[0], nil
}

func (s *session) printf(format string, args ...any) error {
	_, err := fmt.Fprintf(s.Stdout, format+"\n", args...)
	return err
}

func (s *session) progress(line string) {
	if line != s.said {
		s.said = line
		_, _ = fmt.Fprintln(s.Stderr, line) // the work goes on without a reader
	}
}

func (s *session) waitingFor(what, _ string) { s.progress("waiting for " + what) }

func (s *session) install(ctx context.Context) error {
	i := &installation{apps: s.apps, host: s.host, say: s.waitingFor}
	s.flags.BoolVar(&i.AllowDowngrade, "allow-downgrade", false, "")
	s.flags.BoolVar(&i.IfNew, "if-new", false, "")
	detach := s.flags.Bool("detach", false, "")
	var err error
	if i.Source, err = s.parse(1); err != nil {
		return err
	} else if !isURL(i.Source) {
		i.Source = s.Path(i.Source)
	}
	switch err := i.run(ctx); {
	case errors.Is(err, errNotNew) && i.IfNew:
		return s.printf("nothing to do: %v", err)
	case err != nil:
		return i.explain(err)
	case *detach:
		return s.printf("%s %s is installed", i.name, i.version)
	}
	return s.await(ctx, i.name, i.version)
}

// explain says what has become of an install that failed, and hands it over if it can go on.
func (i *installation) explain(err error) error {
	if !i.isUnfinished() {
		return fmt.Errorf("%w\nnothing has changed", err)
	}
	now := time.Now()
	_ = os.Chtimes(i.host.Path(unfinishedFile), now, now) // it wakes the installer, which else looks in a while
	return fmt.Errorf("%w\nthe install goes on in the background; \"keelson app cancel\" ends it", err)
}

// await follows a version until it has stayed ready, or has failed.
func (s *session) await(ctx context.Context, name string, v *history.Version) error {
	for {
		cluster, err := readCluster(ctx, s.host)
		rollout, _ := askRollout(ctx, s.host, rolloutOf(v.ID())) // the record decides
		switch record := cluster.Apps[name]; {
		case err != nil:
			s.waitingFor("the API: "+err.Error(), "")
		case record.Failure != "" && (record.Left == nil || record.Left.Is(v)):
			return fmt.Errorf("%s %s", name, explainFailure(record))
		case !record.Choose(s.byName[name].image).Is(v):
			return fmt.Errorf(`%s was changed meanwhile; see "keelson app list"`, name)
		case record.Ready.Is(v) && rollout.Ready:
			return s.printf("%s %s is ready", name, v)
		case rollout.Ready:
			s.waitingFor(fmt.Sprintf("%s %s to stay ready", name, v), "")
		case record.Ready.Is(v) && rollout.Failure != "":
			return fmt.Errorf("%s %s has been ready before, but is not now: %s", name, v, rollout.Failure)
		case rollout.Message != "":
			s.progress(rollout.Message)
		}
		if err := retry.Sleep(ctx, watchPeriod); err != nil {
			return err
		}
	}
}

// cancel deletes the request first, which ends a transfer that is under way.
func (s *session) cancel(ctx context.Context) error {
	if _, err := s.parse(0); err != nil {
		return err
	}
	found := readUnfinished(s.host)
	if found == nil {
		return s.printf("no install is unfinished")
	}
	if err := os.Remove(s.host.Path(unfinishedFile)); err != nil {
		return err
	}
	unlock, err := s.lock(ctx, s.waitingFor)
	if err != nil {
		return err
	}
	defer unlock()
	if err := s.endUnfinished(ctx, s.host); err != nil {
		return err
	}
	return s.printf("the install of %s %s is cancelled", found.App, found.Version)
}
