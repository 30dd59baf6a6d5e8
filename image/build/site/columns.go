package site

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/image/internal/sheet"
	"keelson.dev/keelson/sdk/private/settings"
)

// columnKind says what a column is for. It is also the column's usual name.
type columnKind string

const (
	siteColumn    columnKind = "site"
	nodeColumn    columnKind = "node"
	roleColumn    columnKind = "role"
	addressColumn columnKind = "address"
	serialColumn  columnKind = "serial"
	macColumn     columnKind = "mac"
	notesColumn   columnKind = "notes"
	keyColumn     columnKind = "key"
	unnamedColumn columnKind = ""

	endpointKey = "cluster.endpoint"
)

type column struct {
	kind columnKind
	// The rest is for a keyColumn. See [Checker].
	key               config.Key
	siteWide, awaited bool
}

// columnNames are in lower case, with nothing between their words.
func columnNames() map[string]columnKind {
	return map[string]columnKind{
		"site": siteColumn, "node": nodeColumn, "name": nodeColumn, "nodename": nodeColumn, "node.name": nodeColumn,
		"role": roleColumn, "node.role": roleColumn, "address": addressColumn, "ip": addressColumn,
		"ipaddress": addressColumn, "serial": serialColumn, "serialnumber": serialColumn, "mac": macColumn,
		"macaddress": macColumn, "note": notesColumn, "notes": notesColumn, "comment": notesColumn,
		"comments": notesColumn, "endpoint": keyColumn, "clusterendpoint": keyColumn,
	}
}

var (
	betweenWords = regexp.MustCompile(`[\s\p{Z}_-]+`)
	dottedKey    = regexp.MustCompile(`^("[^"]+"|[^."]+)(\.\s*("[^"]+"|[^."]+))+$`)
	keyStep      = regexp.MustCompile(`"[^"]+"|[^."\s][^."]*`)
)

// isComment does not take a formula's error, such as #REF!, for one.
func isComment(cell sheet.Cell) bool {
	cell.Text = strings.ReplaceAll(cell.Text, string(unicode.ReplacementChar), "")
	return strings.HasPrefix(cell.Text, "#") && cell.Damage() == nil
}

func (p *provisioner) readHeader() {
	for _, cell := range p.sheet.Header {
		c, err := p.readColumn(cell)
		twin := slices.IndexFunc(p.columns, c.repeats)
		if err != nil {
			c = column{kind: notesColumn}
			p.fail(cell, "%v", err)
		} else if twin >= 0 {
			p.fail(cell, "%s is the same column; remove one of them", p.sheet.Header[twin].Name())
		}
		p.columns = append(p.columns, c)
	}
}

func (c column) repeats(other column) bool {
	common := min(len(c.key.Path), len(other.key.Path))
	return c.kind == other.kind && c.kind != notesColumn && c.kind != unnamedColumn &&
		slices.Equal(c.key.Path[:common], other.key.Path[:common])
}

func (p *provisioner) readColumn(header sheet.Cell) (column, error) {
	name := header.Text
	kind, known := columnNames()[betweenWords.ReplaceAllString(strings.ToLower(name), "")]
	switch {
	case header.Empty():
		return column{kind: unnamedColumn}, nil
	case isComment(header):
		return column{kind: notesColumn}, nil
	case header.Damage() != nil:
		return column{}, header.Damage()
	case kind == keyColumn:
		name = endpointKey
	case known:
		return column{kind: kind}, nil
	case !dottedKey.MatchString(name):
		advice := "use site, node, role, endpoint, address, serial, mac or a dotted key of the config"
		if nearest := settings.Nearest(name, slices.Sorted(maps.Keys(columnNames()))); nearest != "" {
			advice = fmt.Sprintf("it may be meant as %q", nearest)
		}
		return column{}, fmt.Errorf("unknown column; %s. To keep it for your own use, start its name with #", advice)
	}
	key, err := p.checker.Keys().Find(keySteps(name))
	if err == nil {
		err = p.checkSettable(key)
	}
	if err != nil {
		return column{}, err
	}
	return column{keyColumn, key, p.checker.SiteWide(key) || p.askedSiteWide(key), p.checker.Awaited(key)}, nil
}

// keySteps splits a dotted key. If every step starts with a capital, that is the header's style and means nothing.
func keySteps(name string) []string {
	steps := keyStep.FindAllString(name, -1)
	styled := !slices.ContainsFunc(steps, func(step string) bool { return unicode.IsLower([]rune(step)[0]) })
	for i, step := range steps {
		if steps[i] = strings.Trim(strings.TrimSpace(step), `"`); styled {
			steps[i] = strings.ToLower(steps[i])
		}
	}
	return steps
}

func (p *provisioner) checkSettable(key config.Key) error {
	inSite, isOfSite := strings.CutPrefix(key.String(), "plugins."+p.common.Engine+".site.")
	switch {
	case key.Type == "object":
		return errors.New("this is a table; give each of its keys a column")
	case key.Path[0] == "build", key.String() == "cluster.engine", key.String() == "node.drop_in_label":
		return errors.New("this key is the same for every device of an image; set it in the board's config")
	case isOfSite && !slices.Contains([]string{"founder_wait", "give_up_after", "start_delay"}, inSite):
		return errors.New("this command sets that key itself; remove the column")
	}
	return nil
}
