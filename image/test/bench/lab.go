package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/rig"
)

// trialLimit is many times what any wait takes, the idle one apart.
const trialLimit = 15 * time.Minute

// bench is what a part is measured with.
type bench struct {
	init  osimage.Init
	pairs int
	files fixture.Folder
}

// trial takes one sample or several, in a lab of its own.
type trial func(context.Context, rig.Lab) error

// alternate runs each trial once a round, in a rotating order, so that
// a drifting machine favours none.
func (b bench) alternate(ctx context.Context, trials ...trial) error {
	for range b.pairs {
		for _, t := range trials {
			if err := t.run(ctx); err != nil {
				return err
			}
		}
		slices.Reverse(trials)
	}
	return nil
}

func (t trial) run(ctx context.Context) error {
	lab, err := rig.NewLab()
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, trialLimit)
	defer cancel()
	if err = t(limited, lab); err != nil && ctx.Err() == nil {
		nodes, _ := lab.List(ctx) // Close reports it
		for _, node := range nodes {
			fmt.Fprintln(os.Stderr, lab.Node(node.Name).Diagnose(ctx))
		}
	}
	return errors.Join(err, lab.Close(context.WithoutCancel(ctx)))
}

// manifests returns the folder of the upstream manifests, which has at least these.
func manifests(ctx context.Context, names ...string) (string, error) {
	tool, err := rig.FindTool()
	if err != nil {
		return "", err
	}
	out, err := run.Output(exec.CommandContext(ctx, tool, append([]string{"manifests"}, names...)...))
	return strings.TrimSpace(out), err
}

// node is a lab node that has been powered on.
type node struct {
	rig.Node
	booted time.Time
}

func (b bench) powerOn(ctx context.Context, lab rig.Lab, name string, options []string) (node, error) {
	n := lab.Node(name)
	if err := n.Up(ctx, append([]string{"--init", string(b.init)}, options...)...); err != nil {
		return node{}, err
	}
	summary, err := n.Summary(ctx)
	return node{n, summary.Booted}, err
}

// uptime counts from power-on, which is after any build.
func (n node) uptime() float64 { return time.Since(n.booted).Seconds() }

func (n node) shell(ctx context.Context, script string) (string, error) {
	return n.Run(ctx, "sh", "-ec", script)
}

// numbers runs a script that prints one number for each variable.
func (n node) numbers(ctx context.Context, script string, into ...*float64) error {
	out, err := n.shell(ctx, script)
	if err != nil {
		return err
	}
	words := strings.Fields(out)
	if len(words) != len(into) {
		return fmt.Errorf("%s printed %q, and not %d numbers", script, out, len(into))
	}
	for i, word := range words {
		if *into[i], err = strconv.ParseFloat(word, 64); err != nil {
			return err
		}
	}
	return nil
}

// settle returns the status once the best-effort components are ready too.
func (n node) settle(ctx context.Context) (report.Device, error) {
	for awaited := ""; ; {
		out, err := n.shell(ctx, "keelson wait --timeout 5m "+awaited+" >&2; keelson status --json")
		var device report.Device
		if err == nil {
			err = json.Unmarshal([]byte(out), &device)
		}
		at := slices.IndexFunc(device.Components, func(c report.Component) bool { return !c.Settled() })
		if err != nil || at < 0 {
			return device, err
		}
		awaited = device.Components[at].Name
	}
}
