package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/settings"
)

// describeTimeout is how long a required plugin can delay the boot. The graph has to
// wait for it, because it may want to come before the kubelet.
const describeTimeout = 20 * time.Second

// Plugin is an enabled plugin and what it last said.
type Plugin struct {
	Name string
	// Process is nil for a plugin that is not installed.
	Process    *plugins.Process
	Info       sdk.Info
	Components []sdk.Component
	// Watched lists the device paths that the description depends on.
	Watched []string
	// Inputs identifies the process and config behind the description.
	Inputs string
	// Fault says why there is no description.
	Fault string
	// Refused means that the fault lies with the config, not with the process.
	Refused bool
	// Hung means that it has run out of time twice in a row. Once can be a busy boot.
	Hung bool
	// Stale says why the description could not be renewed, and is kept as it was.
	Stale string

	limits plugins.Limits
	slow   bool
}

// Unsettled says whether asking again, with the same config, may help.
func (p *Plugin) Unsettled() bool { return p.Stale != "" || (p.Fault != "" && p.Process != nil) }

func (c *Catalog) describe(ctx context.Context, entry *Plugin) {
	ctx, cancel := context.WithTimeout(ctx, c.patience)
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
		cause = fmt.Sprintf("plugin %s did not describe itself in %s: report that to its vendor, or disable it", entry.Name, c.patience)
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
