package upgrade

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
)

const (
	// commandName is the subcommand of "keelson".
	commandName = "upgrade"

	usage = "[FILE|URL [--sha256 HEX] [--signature BASE64] [--allow-stop] [--allow-downgrade] [--stage-only] " +
		"[--retry] [--force] [--detach]] | --rollback [--allow-stop] [--retry] [--force] [--detach] | " +
		"--json | --pause | --cancel"
	// followPeriod is how often the command looks at the status that it follows.
	followPeriod = 200 * time.Millisecond
)

// Command returns "keelson upgrade", which also answers a [Client]. It takes a
// FILE or a URL only for an [Installer], and --rollback only for a [Reverter].
func Command(upgrader Upgrader) sdk.Command {
	return sdk.Command{
		Name: commandName, Usage: usage,
		Summary: "Install an OS release or return to the previous one, or show, pause or cancel the upgrade in progress",
		Run: func(ctx context.Context, host *sdk.Host, call sdk.Invocation) error {
			if len(call.Args) == 2 && call.Args[0] == callFlag {
				return serveCall(ctx, upgrader, host, call.Args[1], call)
			}
			s := session{Invocation: call, upgrader: upgrader, host: host}
			if err := s.parse(); err != nil {
				return fmt.Errorf("%w; usage: keelson %s %s", err, commandName, usage)
			}
			return s.run(ctx)
		},
	}
}

// session is one run of the command by a person.
type session struct {
	sdk.Invocation
	upgrader Upgrader
	host     *sdk.Host

	request                              Order
	retry, detach, pause, cancel, asJSON bool
}

func (s *session) parse() error {
	flags := flag.NewFlagSet(commandName, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&s.request.SHA256, "sha256", "", "")
	flags.StringVar(&s.request.Signature, "signature", "", "")
	for name, value := range map[string]*bool{
		"allow-stop": &s.request.AllowStop, "stage-only": &s.request.StageOnly, "force": &s.request.Force, "retry": &s.retry,
		"detach": &s.detach, "pause": &s.pause, "cancel": &s.cancel, "json": &s.asJSON,
		"allow-downgrade": &s.request.AllowDowngrade, "rollback": &s.request.Rollback,
	} {
		flags.BoolVar(value, name, false, "")
	}
	if err := flags.Parse(s.Args); err != nil {
		return err
	}
	if flags.NArg() == 0 && s.request.Rollback {
		return s.checkRollback()
	}
	if flags.NArg() == 0 {
		if s.request != (Order{}) || s.retry || s.detach || flags.NFlag() > 1 {
			return errors.New("these options need a FILE or a URL, or do not go together")
		}
		return nil
	}
	source := flags.Arg(0)
	if err := flags.Parse(flags.Args()[1:]); err != nil {
		return err
	}
	if flags.NArg() > 0 || s.pause || s.cancel || s.asJSON || s.request.Rollback {
		return errors.New("give one release, and none with --rollback, --json, --pause or --cancel")
	}
	if !strings.Contains(source, "://") {
		s.request.File = s.Path(source)
		return validateChecksum(s.request.SHA256)
	}
	s.request.URL = source
	return errors.Join(validateURL(source), validateChecksum(s.request.SHA256))
}

func (s *session) checkRollback() error {
	rest := s.request
	rest.Rollback, rest.AllowStop, rest.Force = false, false, false
	if rest != (Order{}) || s.pause || s.cancel || s.asJSON {
		return errors.New("--rollback goes only with --allow-stop, --retry, --force and --detach")
	}
	return nil
}

func (s *session) run(ctx context.Context) (err error) {
	switch {
	case s.request != Order{}:
		return s.install(ctx)
	case s.pause:
		err = s.upgrader.Pause(ctx, s.host)
	case s.cancel:
		err = s.upgrader.Cancel(ctx, s.host)
	}
	status, reading := s.upgrader.Status(ctx, s.host)
	switch {
	case err != nil || reading != nil:
		return errors.Join(err, reading)
	case s.asJSON:
		return json.NewEncoder(s.Stdout).Encode(status)
	case (s.pause || s.cancel) && (status.Phase == Rebooting || status.Phase == Trial):
		return fmt.Errorf("it is too late for that: %s", status)
	}
	_, err = fmt.Fprintln(s.Stdout, status)
	return err
}

func (s *session) submit(ctx context.Context) error {
	if s.retry {
		s.request.Retry = rand.Text()
	}
	if s.request.Rollback {
		reverter, ok := s.upgrader.(Reverter)
		if !ok {
			return errors.New("this device's upgrade plugin cannot roll back; give it an older release instead")
		}
		return reverter.RollBack(ctx, s.host, s.request)
	}
	installer, ok := s.upgrader.(Installer)
	if !ok {
		return errors.New("this device's upgrade plugin takes releases only from the control agent")
	}
	return installer.Install(ctx, s.host, s.request)
}

// install follows the upgrade, which continues if the caller disconnects.
func (s *session) install(ctx context.Context) error {
	if err := s.submit(ctx); err != nil {
		return err
	}
	for shown := ""; ; time.Sleep(followPeriod) {
		status, err := s.upgrader.Status(ctx, s.host)
		switch {
		case err != nil:
			return err
		case status.Phase == FellBack:
			return fmt.Errorf("%s; --retry tries it again", status)
		case status.Phase == Refused:
			return errors.New(status.String())
		}
		status.Progress -= status.Progress % 10
		if line := status.String(); line != shown {
			if _, err := fmt.Fprintln(s.Stdout, line); err != nil {
				return err
			}
			shown = line
		}
		if s.detach || !s.busy(status.Phase) {
			return nil
		}
	}
}

func (s *session) busy(phase Phase) bool {
	if phase == Staged {
		return !s.request.StageOnly
	}
	return phase == Downloading || phase == Writing || phase == Draining || phase == Held
}
