package network

import (
	"encoding/hex"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"keelson.dev/keelson/sdk"
)

const (
	// maxLinks keeps the checks of the links against each other quick.
	maxLinks                   = 128
	minUndoAfter, maxUndoAfter = 5 * time.Second, 30 * time.Minute
)

var (
	linkName    = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,14}$`)
	namePattern = regexp.MustCompile(`^[\w.*?-]{1,15}$`)
	// foreignName is that of an interface which Kubernetes, a pod network or a modem makes.
	foreignName = regexp.MustCompile(`^(lo$|cni|flannel|cilium|cali|docker|virbr|kube-|nodelocaldns|veth|ww|ppp)`)
	driverName  = regexp.MustCompile(`^\w([\w .-]*\w)?$`)
	apnName     = regexp.MustCompile(`^[\w.-]{1,64}$`)
	pinDigits   = regexp.MustCompile(`^[0-9]{4,8}$`)
)

// report adds a problem below one table. Its keys are not dotted, since a link's name may have a dot.
type report struct {
	problems *sdk.Problems
	table    []string
}

func (r report) in(keys ...string) report { return report{r.problems, slices.Concat(r.table, keys)} }

func (r report) at(key string, index int) report { return r.in(key, strconv.Itoa(index)) }

func (r report) of(l link) report { return r.in(string(l.kind), l.name) }

func (r report) fail(format string, args ...any) {
	*r.problems = append(*r.problems, sdk.Problem{Path: r.table, Message: fmt.Sprintf(format, args...)})
}

// Validate reports every mistake in the table.
func (c config) Validate() error {
	r := report{problems: &sdk.Problems{}}
	count := len(c.Ethernet) + len(c.WiFi) + len(c.VLAN)
	for _, table := range c.Bond {
		count += 1 + len(table.Ports)
	}
	for _, table := range c.Bridge {
		count += 1 + len(table.Ports)
	}
	if count > maxLinks {
		r.fail("has %d links and ports, and may have %d", count, maxLinks)
		return r.problems.Err()
	}
	all := c.links()
	for i, l := range all {
		l.validate(r.of(l), all[:i])
		l.addressing.validate(r.of(l))
		all.validateStack(r.of(l), l)
		switch l.kind {
		case vlanKind:
			c.validateVLAN(r.of(l), l, all[:i])
		case wifiKind:
			c.WiFi[l.name].validate(r.of(l))
		}
	}
	if c.Mobile != nil {
		c.Mobile.validate(r.in("mobile"))
	}
	if u, err := url.Parse(c.CheckURL); c.CheckURL != "" &&
		(err != nil || u.Scheme != "http" || u.Host == "" || u.User != nil || strings.ContainsAny(c.CheckURL, ` \`)) {
		r.in("check_url").fail(`must be an address with no password, such as "http://example.com/204"`)
	}
	if c.UndoAfter != 0 && (c.UndoAfter < minUndoAfter || c.UndoAfter > maxUndoAfter) {
		r.in("undo_after").fail(`must be from %s to %.0fm, or "0s" to keep every change`,
			minUndoAfter, maxUndoAfter.Minutes())
	}
	return r.problems.Err()
}

// validateWith reports what does not agree with the shared tables.
func (c config) validateWith(board sdk.Board) error {
	r, all := report{problems: &sdk.Problems{}}, c.links()
	own := append(board.Cluster.PodSubnets(), board.Cluster.ServiceSubnets()...)
	for _, l := range all {
		for i, a := range l.Addresses {
			if own.Contains(a.Addr()) {
				r.of(l).at("addresses", i).fail("%s is inside the cluster's own subnets, %s; move one of them", a.Addr(), own)
			}
		}
		if upper, isPort := all.controller(l); isPort && l.name == board.Node.Interface {
			r.of(upper).in("ports").fail("takes %s, which then has no address: set node.interface to %q", l.name, upper.name)
		}
	}
	return r.problems.Err()
}

func (l link) validate(r report, earlier links) {
	if other, taken := earlier.named(l.name); taken {
		r.fail("has the same name as %s: rename one of them", other)
	}
	if !linkName.MatchString(l.name) {
		r.fail(`needs a name of at most 15 letters, digits, "-", "_" and "."`)
	} else if !l.needsCard() && foreignName.MatchString(l.name) {
		r.fail("has a name that Kubernetes or a modem may use for an interface: choose another")
	}
	if l.match.Name != "" && !namePattern.MatchString(l.match.Name) {
		r.in("match", "name").fail(`%q is not an interface's name, such as "eth0" or "enp*"`, l.match.Name)
	}
	if l.match.Driver != "" && !driverName.MatchString(l.match.Driver) {
		r.in("match", "driver").fail(`%q is not a driver's name, such as "igb"`, l.match.Driver)
	}
	for _, other := range earlier {
		if l.match.isExact() && l.match == other.match {
			r.in("match").fail("is the same card as %s: remove one of them", other)
		}
		for i, a := range l.Addresses {
			if slices.ContainsFunc(other.Addresses, func(b address) bool { return a.Addr() == b.Addr() }) {
				r.at("addresses", i).fail("%s is an address of %s too: remove one of them", a.Addr(), other)
			}
		}
	}
}

// validateStack checks what the link is built on.
func (all links) validateStack(r report, l link) {
	if upper, isPort := all.controller(l); isPort && l.isSet() {
		r.fail("is a port of %s, so it can have no addresses, routes or DNS: move them there", upper)
	}
	if l.kind == bondKind && len(l.below) == 0 {
		r.in("ports").fail("must name the bond's cards")
	}
	allowed := map[kind][]kind{
		bondKind:   {ethernetKind},
		bridgeKind: {ethernetKind, bondKind, vlanKind},
		vlanKind:   {ethernetKind, bondKind, bridgeKind},
	}
	for i, name := range l.below {
		at := r.at("ports", i)
		if l.kind == vlanKind {
			at = r.in("parent")
		}
		lower, found := all.named(name)
		upper, isPort := all.controller(lower)
		switch {
		case !found:
			at.fail("must be the name of a table or of a wired card, such as \"eth0\"")
		case !slices.Contains(allowed[l.kind], lower.kind):
			at.fail("a %s cannot be built on %s", l.kind, lower)
		case l.kind == vlanKind && isPort && upper.kind == bondKind:
			at.fail("%s is a port of %s: name the bond", name, upper)
		case l.kind != vlanKind && (upper.name != l.name || slices.Contains(l.below[:i], name)):
			at.fail("%s is a port of %s already", name, upper)
		case l.kind == vlanKind && all.carries(l.name, lower):
			at.fail("%s is itself built on this VLAN", lower)
		}
	}
}

// carries says whether a link is somewhere below another.
func (all links) carries(name string, upper link) bool {
	seen := links{upper}
	for i := 0; i < len(seen); i++ {
		for _, below := range seen[i].below {
			lower, found := all.named(below)
			if _, again := seen.named(below); found && !again {
				seen = append(seen, lower)
			}
		}
	}
	_, found := seen.named(name)
	return found
}

func (c config) validateVLAN(r report, l link, earlier links) {
	own := c.VLAN[l.name]
	if own.ID < 1 || own.ID > 4094 {
		r.in("id").fail("must be from 1 to 4094")
	}
	if other, found := earlier.find(func(other link) bool {
		return other.kind == vlanKind && c.VLAN[other.name].ID == own.ID && c.VLAN[other.name].Parent == own.Parent
	}); found {
		r.in("id").fail("is that of %s too, on the same parent", other)
	}
}

func (w wifi) validate(r report) {
	if len(w.SSID) < 1 || len(w.SSID) > 32 {
		r.in("ssid").fail("must be the network's name, of at most 32 bytes")
	}
	_, err := hex.DecodeString(w.Password)
	isKey := err == nil && len(w.Password) == 64
	switch at := r.in("password"); {
	case w.Password == "": // a drop-in may give it
	case w.Security == "none":
		at.fail(`is not used while security is "none": remove one of them`)
	case strings.ContainsFunc(w.Password, unicode.IsControl):
		at.fail("must be one line, with no control characters")
	case w.Security != "wpa3" && !isKey && (len(w.Password) < 8 || len(w.Password) > 63):
		at.fail("must have 8 to 63 characters, or be a key of 64 hex digits")
	}
}

func (m mobile) validate(r report) {
	if !apnName.MatchString(m.APN) {
		r.in("apn").fail(`must be the access point name that the carrier gives, such as "internet"`)
	}
	if m.PIN != "" && !pinDigits.MatchString(m.PIN) {
		r.in("pin").fail("must be 4 to 8 digits")
	}
	if strings.ContainsFunc(m.User+m.Password, unicode.IsControl) {
		r.fail("its user and password must each be one line, with no control characters")
	}
}
