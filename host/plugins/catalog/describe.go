package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/settings"
)

// bestEffortGrace is how long a boot waits for best-effort plugins once the required ones have
// answered. If those took longer, the device is slow, and it waits that long instead.
const bestEffortGrace = 3 * time.Second

// askAll asks the named plugins at once.
func (c *Catalog) askAll(ctx context.Context, names []string, wait Wait) {
	began, answers := time.Now(), map[string]<-chan *Plugin{}
	for _, name := range names {
		if old := c.entries[name]; old != nil {
			entry, answer := *old, make(chan *Plugin, 1) // snapshots still show the old one
			answers[name] = answer
			go func() {
				c.describe(ctx, &entry)
				answer <- &entry
			}()
		}
	}
	for name, answer := range answers {
		if wait == ForAll || c.config.Plugins[name].Required {
			c.entries[name] = <-answer
			delete(answers, name)
		}
	}
	grace, cancel := context.WithTimeout(ctx, max(bestEffortGrace, time.Since(began)))
	defer cancel()
	for name, answer := range answers {
		select {
		case c.entries[name] = <-answer:
		case <-grace.Done():
			c.deferAnswer(name, answer)
		}
	}
}

func (c *Catalog) deferAnswer(name string, answer <-chan *Plugin) {
	if len(answer) > 0 {
		c.entries[name] = <-answer
		return
	}
	entry := *c.entries[name]
	if entry.Inputs == "" {
		entry.Fault = fmt.Sprintf("plugin %s has not described itself yet, and the boot goes on without it", name)
	} else {
		entry.Stale = fmt.Sprintf("plugin %s has not answered yet", name)
	}
	c.entries[name], c.late[name] = &entry, answer
}

// collectLate waits for the late answers of these plugins, and returns the names that had none pending.
func (c *Catalog) collectLate(names []string) (others []string) {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		answer, pending := c.late[name]
		if pending {
			c.entries[name] = <-answer
			delete(c.late, name)
		}
		return pending
	})
}

func (c *Catalog) describe(ctx context.Context, entry *Plugin) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	err := c.ask(ctx, entry)
	slow := err != nil && ctx.Err() != nil
	if entry.Hung, entry.slow = slow && entry.slow, slow; err == nil {
		entry.Fault, entry.Stale, entry.Refused = "", "", false
		return
	}
	cause := err.Error()
	problems, misconfigured := errors.AsType[sdk.Problems](err)
	switch {
	case misconfigured:
		cause = c.config.Locate([]string{"plugins", entry.Name}, problems).Error()
	case ctx.Err() != nil:
		cause = fmt.Sprintf("plugin %s did not describe itself in %s: report that to its vendor, or disable it",
			entry.Name, c.timeout)
	case !strings.Contains(cause, "plugin "+entry.Name):
		cause = fmt.Sprintf("plugin %s cannot describe itself: %s", entry.Name, cause)
	}
	if entry.Inputs != "" {
		entry.Stale = cause
	} else {
		entry.Fault, entry.Refused = cause, !slow && !errors.Is(err, plugins.ErrDown)
	}
}

func (c *Catalog) ask(ctx context.Context, entry *Plugin) error {
	if entry.Process == nil {
		return c.notInstalled(entry.Name)
	}
	info, err := entry.Process.Info(ctx)
	if err != nil {
		return err
	}
	entry.Info = info
	table, err := c.config.Table(entry.Name, info.Schema)
	if err != nil {
		return err
	}
	board, err := json.Marshal(c.config.Board)
	if err != nil {
		return err
	}
	setup := &sdk.Setup{Root: c.root, Config: table, Board: c.config.Board, Installed: c.installed}
	components, err := entry.Process.Describe(ctx, setup)
	if watched := setup.Watched(); err == nil || len(watched) > 0 {
		entry.Watched = watched
	}
	if err != nil {
		return err
	}
	entry.Components = components
	entry.Inputs = sdk.Fingerprint(table, board, fmt.Appendf(nil, "%p", entry.Process))
	return nil
}

func (c *Catalog) notInstalled(name string) error {
	wayOut := "add it to the image, or set enabled = false"
	if nearest := settings.Nearest(name, c.installed); nearest != "" {
		wayOut = "did you mean " + nearest + "?"
	}
	return sdk.Problems{{Message: fmt.Sprintf("there is no plugin %s in %s: %s", name, c.dir, wayOut)}}
}
