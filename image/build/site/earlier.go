package site

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/settings"
	"keelson.dev/keelson/sdk/private/textfile"
	"keelson.dev/keelson/sdk/private/tomlfile"
)

// earlierSite is what an earlier run has written for a site.
type earlierSite struct {
	// nodes has the site table of each drop-in, by the node's name.
	nodes map[string]bootstrap.Site
	// keys is the table of a control plane or witness. It is not Given for a site whose device makes its own.
	keys bootstrap.Site
	// founder is the node that creates the cluster.
	founder string
}

// readEarlier returns nil for a new site. It fails wherever going on could give a site a second set of keys.
func readEarlier(dir string) (*earlierSite, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	e := &earlierSite{nodes: map[string]bootstrap.Site{}}
	for _, entry := range entries {
		if name, isTOML := strings.CutSuffix(entry.Name(), ".toml"); isTOML && !textfile.Leftover(name) {
			if err := e.read(dir, name); err != nil {
				return nil, fmt.Errorf("%w; restore the file from a backup", err)
			}
		}
	}
	return e, e.findFounder(dir)
}

func (e *earlierSite) findFounder(dir string) error {
	for name, table := range e.nodes {
		if table.Given() && e.keys.Given() && !e.hasKeysOf(table) {
			return fmt.Errorf("the drop-ins in %s have different keys; take out those of another site", dir)
		}
		if isAlone := !e.keys.Given() && !table.Given() && !table.Required; table.Founder || isAlone {
			e.founder = name
		}
	}
	planned := e.keys.PlannedNodes()
	if at := slices.IndexFunc(planned, isControlPlane); at >= 0 {
		e.founder = planned[at].Name
	}
	if e.founder == "" {
		return fmt.Errorf("%s has no control plane's drop-in, and so not the site's keys; put one back. %s",
			dir, startOver(dir))
	}
	return nil
}

func isControlPlane(n bootstrap.PlannedNode) bool { return n.Role == sdk.ControlPlane }

func startOver(dir string) string {
	return "If none of the site's devices has its drop-in yet, you can instead delete " + dir + " to start over"
}

func (e *earlierSite) hasKeysOf(table bootstrap.Site) bool {
	return bootstrap.SameAuthority(table.CA, e.keys.CA) && table.Token == e.keys.Token
}

// read passes over a file that is not the drop-in of the node that it is named after, such as a copy or an invitation.
func (e *earlierSite) read(dir, name string) error {
	file := filepath.Join(dir, name+".toml")
	content, err := textfile.Read(os.DirFS(dir), name+".toml", file, tomlfile.MaxSize)
	if err != nil {
		return err
	}
	parsed, err := tomlfile.Parse(file, content)
	if err != nil {
		return err
	}
	dropIn := sdk.Object(parsed.Table)
	if len(dropIn) == 0 {
		return fmt.Errorf("%s is empty", file)
	} else if dropIn.String("node", "name") != name {
		return nil
	}
	data, err := json.Marshal(dropIn.Object("plugins", dropIn.String("cluster", "engine"), "site"))
	if err != nil {
		return err
	}
	table, problems := settings.Decode(data, bootstrap.Site{})
	if len(problems) > 0 {
		return fmt.Errorf("%s: site.%s: %s", file, tomlfile.Key(problems[0].Path), problems[0].Message)
	}
	if e.nodes[name] = table; len(table.Authorities) == 0 {
		return nil
	}
	if err := table.Authorities.Verify(table.CA); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	e.keys = table
	return nil
}

// checkPlan sees that the founder, which waits for the nodes that the site's keys name, would not wait for ever.
func (e *earlierSite) checkPlan(nodes bootstrap.PlannedNodes) error {
	isFounder := func(n bootstrap.PlannedNode) bool { return n.Name == e.founder && isControlPlane(n) }
	if !slices.ContainsFunc(nodes, isFounder) {
		return fmt.Errorf("%s creates this site's cluster, so it needs a row as a control plane", e.founder)
	}
	for _, members := range []bool{true, false} {
		planned, listed := e.keys.PlannedNodes().Only(members), nodes.Only(members)
		var missing []string
		for _, node := range planned {
			if !listed.Has(node.Name) {
				missing = append(missing, node.Name+" ("+string(node.Role)+")")
			}
		}
		if len(missing) > 0 && (members || 2*len(missing) >= len(planned)) {
			return fmt.Errorf("the site's keys name %s, which its founder waits for; keep each such row, "+
				"and give a replacement the old name", abridged(missing))
		}
	}
	return nil
}
