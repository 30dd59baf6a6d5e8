package conformance

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/plugins"
)

// Work is the worker's main function. Its input and output belong to [Run].
func Work(ctx context.Context, input io.Reader, output io.Writer) error {
	var task job
	if err := json.NewDecoder(input).Decode(&task); err != nil {
		return fmt.Errorf("read what to check: %w", err)
	}
	if task.Isolate {
		if err := isolate(task.Dir); err != nil {
			return json.NewEncoder(output).Encode(answer{NoIsolation: err.Error()})
		}
	} else if err := giveUpRoot(task.Dir); err != nil {
		return err
	}
	report, err := task.run(ctx)
	if err != nil {
		return err
	}
	return json.NewEncoder(output).Encode(answer{Report: report})
}

func (j job) run(ctx context.Context) (Report, error) {
	cfg, err := config.Restore(j.Config)
	if err != nil {
		return Report{}, err
	}
	supervisor, err := plugins.NewSupervisor(plugins.Options{
		Dir: j.Dir.plugins(), RunDir: j.Dir.sockets(), Workstation: true,
		Timing: plugins.Timing{Cancel: j.Grace, FirstRetry: never, LastRetry: never},
	})
	if err != nil {
		return Report{}, fmt.Errorf("%w; TMPDIR says where it is made", err)
	}
	defer supervisor.Close()
	c := &checker{
		dir: j.Dir, supervisor: supervisor, config: cfg,
		device: newDevice(j.Dir.root(), cfg.Board), report: Report{Plugin: j.Plugin},
	}
	for _, name := range c.checkDescription(ctx) {
		if err := c.checkComponent(ctx, name); err != nil {
			return Report{}, fmt.Errorf("check component %s: %w", name, err)
		}
	}
	return c.report, ctx.Err()
}
