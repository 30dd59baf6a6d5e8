package misbehave

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"keelson.dev/keelson/sdk"
)

// Config is a plugin's table. Its one component is ready once this process has
// applied it, with the outputs "pid" and "note", and has the command NAME-cat.
type Config struct {
	// Component defaults to the plugin's name. Another's claims a name that is taken.
	Component string   `toml:"component"`
	Provides  []string `toml:"provides"`
	// Needs and Before can close a cycle.
	Needs      []string `toml:"needs"`
	Before     []string `toml:"before"`
	BestEffort bool     `toml:"optional"`
	Note       string   `toml:"note"`
	// Remember, if set, is what Apply puts in the state key "remembered".
	Remember string `toml:"remember"`
	// File, if set, is a device path that Describe watches and needs. Each word in it is a capability to provide.
	File string `toml:"file"`
	// Recheck is what Check asks for.
	Recheck time.Duration `toml:"recheck"`
}

type plugin struct {
	behaviour Behaviour
	name      string
	child     int
	applied   atomic.Bool
}

func (p *plugin) hangIf(behaviour Behaviour) {
	if p.behaviour == behaviour {
		fmt.Fprintln(os.Stderr, "hanging")
		hang()
	}
}

func (p *plugin) Info() (sdk.Info, error) {
	p.hangIf(HangsInInfo)
	if p.behaviour == WrongName {
		return sdk.Info{Name: "impostor"}, nil
	}
	return sdk.Definition[Config]{
		Name: p.name, Version: "1.2.3", Summary: "Misbehaves: " + string(p.behaviour), Stateless: p.behaviour == Stateless,
	}.Info()
}

func (p *plugin) Describe(_ context.Context, setup *sdk.Setup) ([]sdk.Component, error) {
	p.hangIf(HangsInDescribe)
	config, err := sdk.DecodeConfig(setup.Config, Config{})
	if err != nil {
		return nil, err
	}
	if config.File != "" {
		setup.Watch(config.File)
		text, err := os.ReadFile(setup.Path(config.File))
		if err != nil {
			return nil, errors.New(config.File + " is missing")
		}
		config.Provides = append(config.Provides, strings.Fields(string(text))...)
	}
	return []sdk.Component{p.component(config)}, nil
}

func (p *plugin) component(config Config) sdk.Component {
	component := sdk.Component{
		Name: cmp.Or(config.Component, p.name), Provides: config.Provides,
		Needs: config.Needs, Before: config.Before, BestEffort: config.BestEffort,
		Apply: func(ctx context.Context, host *sdk.Host) error { return p.apply(ctx, host, config) },
		Check: func(context.Context, *sdk.Host) (sdk.Status, error) {
			return p.check().WithOutput("note", config.Note).WithRecheck(config.Recheck), nil
		},
		Stop:  func(context.Context, *sdk.Host) error { p.hangIf(HangsInStop); return nil },
		Guard: func(context.Context, *sdk.Host, sdk.Disruption) error { p.hangIf(HangsInGuard); return nil },
		Remove: func(context.Context, *sdk.Host, sdk.Removal) (sdk.Status, error) {
			p.hangIf(HangsInRemove)
			return sdk.Ready(), nil
		},
		Commands: []sdk.Command{{Name: p.name + "-cat", Summary: "Copies its input", Run: p.cat}},
	}
	if p.behaviour == HangsInRender { // the others need no Kubernetes API
		component.Render = func(context.Context, *sdk.Host) ([]sdk.Object, error) { p.hangIf(HangsInRender); return nil, nil }
	}
	return component
}

func (p *plugin) apply(ctx context.Context, host *sdk.Host, config Config) error {
	host.Log.Info("applying", "pid", os.Getpid())
	p.hangIf(HangsInApply)
	switch p.behaviour {
	case Panics:
		panic("out of widgets")
	case Crashes:
		go panic("out of widgets")
		hang()
	case ExitsInApply:
		os.Exit(3)
	case Freezes:
		must(syscall.Kill(os.Getpid(), syscall.SIGSTOP))
		hang()
	case Leaks:
		leak()
	default:
	}
	p.applied.Store(true)
	if config.Remember == "" {
		return nil
	}
	return host.State.Put(ctx, "remembered", []byte(config.Remember))
}

// leak stops at 1 GiB, to protect the machine of a test that sets no limit.
func leak() {
	var leaked [][]byte
	for range 256 {
		leaked = append(leaked, bytes.Repeat([]byte{1}, 4<<20))
		time.Sleep(10 * time.Millisecond)
	}
	hang()
	runtime.KeepAlive(leaked)
}

func (p *plugin) check() sdk.Status {
	p.hangIf(HangsInCheck)
	status := sdk.Ready()
	if p.behaviour == HugeReply {
		status = sdk.Status{Message: strings.Repeat("x", 100_000_000)}
	} else if !p.applied.Load() && p.behaviour != Stateless {
		status = sdk.Drifted("this process has not applied it")
	}
	return status.WithOutput("pid", strconv.Itoa(os.Getpid())).WithOutput("child", strconv.Itoa(p.child))
}

func (p *plugin) cat(_ context.Context, _ *sdk.Host, call sdk.Invocation) error {
	p.hangIf(HangsInCommand)
	_, err := io.Copy(call.Stdout, call.Stdin)
	return err
}
