package wire_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
)

func pod() sdk.Object {
	return sdk.Object{"apiVersion": "v1", "kind": "Pod", "metadata": map[string]any{"namespace": "ns", "name": "p"}}
}

func furnished(t *testing.T) *memhost.Device {
	device := memhost.New(t.TempDir())
	device.Facts.SetNode(filled[sdk.NodeFacts]())
	device.Facts.SetMembers(filled[sdk.Member]())
	device.Facts.SetReadiness(filled[sdk.Readiness]())
	device.Facts.Contribute(filled[sdk.Contribution]())
	device.Runtime.SetRunning(filled[sdk.Container]())
	device.Services.SetStatus("s", filled[sdk.ServiceStatus]())
	device.State.Set("k", "v")
	device.Programs.Handle("echo", func(_ context.Context, p sdk.Program) ([]byte, error) {
		return fmt.Appendf(nil, "%q %q", p.Args, p.Input), nil
	})
	device.Programs.Handle("false", func(context.Context, sdk.Program) ([]byte, error) {
		return []byte("half"), &sdk.ExitError{Code: 3, Stderr: "no\n"}
	})
	device.Kube.Put(pod())
	device.Kube.Handle("/echo", func(r sdk.Request) ([]byte, error) { return fmt.Appendf(nil, "%+v", r), nil })
	return device
}

// useEverything calls each method of the host but Stream, and returns all that it saw.
func useEverything(ctx context.Context, h *sdk.Host) (seen []string) {
	see := func(results ...any) { seen = append(seen, fmt.Sprintf("%+v", results)) }
	ref := pod().Ref()
	see(h.Facts.Node(ctx))
	see(h.Facts.Cluster(ctx))
	see(h.Facts.Output(ctx, sdk.Runtime, sdk.OutputCgroupDriver))
	see(h.Facts.Contributions(ctx, "x.To"))
	see(h.Facts.Readiness(ctx))
	see(h.Progress.Report(ctx, "the kettle", "80"))
	see(h.Runtime.Version(ctx))
	see(h.Runtime.Running(ctx, "x.Namespace"))
	see(h.Runtime.Running(ctx, "other"))
	see(h.Services.System(ctx))
	see(h.Services.Status(ctx, "s"))
	see(h.State.Get(ctx, "k"))
	see(h.Watch.Paths(ctx, "/a", "/b"), h.Watch.Network(ctx), h.Watch.Mounts(ctx), h.Watch.Devices(ctx, "usb"))
	echo := sdk.Program{Name: "echo", Args: []string{"a b", ""}, Input: []byte{0xff}}
	for _, program := range []sdk.Program{echo, {Name: "false"}, {Name: "absent"}} {
		output, err := h.Programs.Query(ctx, program)
		exit, _ := errors.AsType[*sdk.ExitError](err)
		see(output, err, exit, errors.Is(err, sdk.ErrNotFound))
	}
	see(h.Kube.Get(ctx, ref))
	for _, selectors := range [][2]string{{"!a", "metadata.name=p"}, {"a", ""}, {"", "metadata.name=q"}} {
		see(h.Kube.List(ctx, sdk.Query{
			APIVersion: "v1", Kind: "Pod", Namespace: "ns", Labels: selectors[0], Fields: selectors[1],
		}))
	}
	see(h.Kube.Check(ctx, sdk.Condition{Object: ref, JSONPath: "{.kind}", Value: "Other"}))
	see(h.Kube.Do(ctx, sdk.Request{Path: "/echo?q"}))

	see(h.Services.Ensure(ctx, "s", "new"), h.Services.Restart(ctx, "s"), h.Services.Stop(ctx, "s"))
	see(h.Programs.Run(ctx, echo))
	see(h.State.Put(ctx, "k", []byte("w")), h.State.Delete(ctx, "k"))
	see(h.Kube.Do(ctx, sdk.Request{Method: "PUT", Path: "/echo", Body: []byte("{}")}))
	see(h.Kube.Patch(ctx, ref, sdk.Patch{Type: sdk.MergePatch, Body: []byte(`{"spec":{"a":1}}`)}))
	see(h.Kube.Delete(ctx, ref, sdk.DeleteOptions{UID: "u", ResourceVersion: "r"}))
	see(h.Kube.Evict(ctx, "ns", "p"), h.Kube.Apply(ctx, pod()), h.Power.Reboot(ctx, "why"))
	outage := filled[sdk.Outage]()
	outage.Action = sdk.Upgrade
	see(h.Downtime.Drain(ctx, outage), h.Downtime.Abandon(ctx), h.Downtime.Reboot(ctx, outage))
	return seen
}

func TestTheHostIsTheSameAcrossTheWire(t *testing.T) {
	near, far := furnished(t), furnished(t)
	want := useEverything(t.Context(), near.Host())
	ok(t, inApply(t.Context(), t, far.Host(), func(ctx context.Context, host *sdk.Host) error {
		same(t, useEverything(ctx, host), want)
		return nil
	}))
	same(t, far.Writes(), near.Writes())
	same(t, far.Watched(), near.Watched())
	same(t, far.WaitingFor(), "the kettle")
}

func TestCheckAndRenderCannotWrite(t *testing.T) {
	device := furnished(t)
	try := func(ctx context.Context, host *sdk.Host, call string) {
		same(t, strings.Count(strings.Join(useEverything(ctx, host), ""), "is refused during "+call+" of c"), 15)
	}
	c := across(t, sdk.Component{
		Name: "c",
		Check: func(ctx context.Context, h *sdk.Host) (sdk.Status, error) {
			try(ctx, h, "Check")
			return sdk.Ready(), nil
		},
		Render: func(ctx context.Context, h *sdk.Host) ([]sdk.Object, error) { try(ctx, h, "Render"); return nil, nil },
	})
	ok(t, errors.Join(second(c.Check(t.Context(), device.Host())), second(c.Render(t.Context(), device.Host()))))
	same(t, device.Writes(), nil)
}

// powerFunc lets a test stand at the host's end of a request.
type powerFunc func(context.Context) error

func (f powerFunc) Reboot(ctx context.Context, _ string) error { return f(ctx) }

func reboot(ctx context.Context, host *sdk.Host) error { return host.Power.Reboot(ctx, "") }

func TestErrorsCrossBothWays(t *testing.T) {
	kinds := []error{sdk.ErrNotFound, sdk.ErrConflict, sdk.ErrPermanent, context.Canceled, context.DeadlineExceeded}
	sent := []error{
		errors.New("100% of\ntwo lines, é "), errors.New(strings.Repeat("é", 100_000)),
		sdk.Permanent(fmt.Errorf("both: %w", sdk.ErrNotFound)), fmt.Errorf("wrapped: %w", filled[sdk.Problems]()),
	}
	for _, want := range slices.Concat(sent, kinds) {
		got := inApply(t.Context(), t, &sdk.Host{Power: powerFunc(func(context.Context) error { return want })}, reboot)
		same(t, got.Error(), want.Error())
		for _, kind := range kinds {
			same(t, errors.Is(got, kind), errors.Is(want, kind))
		}
		gotProblems, _ := errors.AsType[sdk.Problems](got)
		wantProblems, _ := errors.AsType[sdk.Problems](want)
		if !reflect.DeepEqual(gotProblems, wantProblems) {
			t.Errorf("got problems %v, want %v", gotProblems, wantProblems)
		}
	}
}

func TestTheHostsServicesSeeTheCallsContext(t *testing.T) {
	type key struct{}
	host := &sdk.Host{Power: powerFunc(func(ctx context.Context) error { return fmt.Errorf("%v", ctx.Value(key{})) })}
	same(t, fmt.Sprint(inApply(context.WithValue(t.Context(), key{}, "value"), t, host, reboot)), "value")
}

func TestEitherSideCancelsARequest(t *testing.T) {
	for _, side := range []string{"host", "plugin"} {
		hostCtx, cancelHost := context.WithCancel(t.Context())
		pluginCtx, cancelPlugin := context.WithCancel(t.Context())
		ended := make(chan struct{})
		host := &sdk.Host{Power: powerFunc(func(ctx context.Context) error {
			map[string]func(){"host": cancelHost, "plugin": cancelPlugin}[side]()
			<-ctx.Done()
			close(ended)
			return ctx.Err()
		})}
		err := inApply(hostCtx, t, host, func(_ context.Context, host *sdk.Host) error {
			defer func() { <-ended }()
			return reboot(pluginCtx, host)
		})
		same(t, errors.Is(err, context.Canceled), true)
	}
}

func TestACancelledCallReturnsOnlyWhenThePluginHas(t *testing.T) {
	for delay := range 30 { // the first cancellations overtake their call
		ctx, cancel := context.WithCancel(t.Context())
		busy := make(chan struct{}, 1)
		c := across(t, sdk.Component{Apply: func(ctx context.Context, _ *sdk.Host) error {
			busy <- struct{}{}
			defer func() { <-busy }()
			<-ctx.Done()
			time.Sleep(2 * time.Millisecond)
			return ctx.Err()
		}})
		time.AfterFunc(time.Duration(delay)*10*time.Microsecond, cancel)
		if err := c.Apply(ctx, &sdk.Host{}); !errors.Is(err, context.Canceled) || len(busy) > 0 {
			t.Fatalf("got %v while %d calls ran", err, len(busy))
		}
	}
}

func TestAHostIsValidForOneCall(t *testing.T) {
	kept := make(chan *sdk.Host, 1)
	ok(t, inApply(t.Context(), t, furnished(t).Host(), func(_ context.Context, host *sdk.Host) error {
		kept <- host
		return nil
	}))
	if err := reboot(t.Context(), <-kept); !strings.Contains(fmt.Sprint(err), "has ended") {
		t.Errorf("got %v", err)
	}
}

func TestAPanicInTheHostsServiceFailsOnlyTheRequest(t *testing.T) {
	err := inApply(t.Context(), t, &sdk.Host{}, reboot)
	if !strings.Contains(fmt.Sprint(err), "Reboot panicked at host_device.go") {
		t.Errorf("got %v", err)
	}
}
