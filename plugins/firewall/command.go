package firewall

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"keelson.dev/keelson/sdk"
)

// apiPatience keeps the command of use while the API is down, which is when it is needed most.
const apiPatience = 3 * time.Second

// list is "keelson firewall".
func (f firewall) list(ctx context.Context, host *sdk.Host, call sdk.Invocation) error {
	if len(call.Args) > 0 {
		return errors.New("usage: keelson firewall")
	}
	last := readRecord(ctx, host)
	if last.Refusal != "" {
		return fmt.Errorf("every port is open: %s", last.Refusal)
	}
	if inForce, err := last.isInForce(ctx, host); err != nil {
		return err
	} else if !inForce {
		return errors.New(`the rules are not in force at this moment: see "keelson why firewall"`)
	}
	p, err := f.gather(ctx, host, last)
	if err != nil {
		return err
	}
	all := slices.Concat(p.declared, p.workloads)
	if f.cluster.Engine != "" {
		hostPorts, err := hostPortOpenings(ctx, host)
		if all = append(all, hostPorts...); err != nil {
			_, _ = fmt.Fprintf(call.Stderr, "Pods' host ports are open too, but cannot be listed: %v\n", err)
		}
	}
	return errors.Join(printOpenings(call.Stdout, all), p.printNotes(call.Stdout, undeclared(listeners(host), all)))
}

// hostPortOpenings need no rule, since the pod network translates them.
func hostPortOpenings(ctx context.Context, host *sdk.Host) (all []opening, err error) {
	ctx, cancel := context.WithTimeout(ctx, apiPatience)
	defer cancel()
	self, err := host.Facts.Node(ctx)
	if err != nil {
		return nil, err
	}
	pods, err := livePods(ctx, host, "spec.nodeName="+self.Name+",spec.hostNetwork!=true")
	for _, pod := range pods {
		all = append(all, podOpenings(pod)...)
	}
	return all, err
}

func printOpenings(out io.Writer, all []opening) error {
	slices.SortStableFunc(all, func(a, b opening) int { return int(a.Ports.First) - int(b.Ports.First) })
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "PORT\tFROM\tFOR")
	for _, o := range all {
		name := o.For
		if o.At.IsValid() {
			name += ", at " + o.At.Addr().String()
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\n", o.Ports, o.from(), name) // Flush reports it
	}
	return table.Flush()
}

func (o opening) from() string {
	switch {
	case o.Anywhere:
		return string(sdk.FromAnywhere)
	case o.Site:
		return strings.Join(append([]string{string(sdk.FromSite)}, subnetTexts(o.Subnets)...), ", ")
	case len(o.Subnets) > 0:
		return strings.Join(subnetTexts(o.Subnets), ", ")
	}
	return "nobody"
}

func subnetTexts(subnets []netip.Prefix) (texts []string) {
	for _, subnet := range subnets {
		if subnet.IsSingleIP() {
			texts = append(texts, subnet.Addr().String())
		} else {
			texts = append(texts, subnet.String())
		}
	}
	return texts
}

func (p policy) printNotes(out io.Writer, listening []string) error {
	notes := "\nThe site has no other node.\n"
	if len(p.site) > 0 {
		notes = "\nThe site is: " + strings.Join(subnetTexts(p.site), ", ") + "\n"
	}
	if len(p.trusted) > 0 {
		notes += "Nothing is filtered on: " + strings.Join(p.trusted, ", ") + "\n"
	}
	if len(listening) > 0 && p.leftOpen == "" {
		notes += "Closed, though a program listens: " + strings.Join(listening, ", ") + "\n"
	} else if len(listening) > 0 {
		notes += "Undeclared, and a program listens: " + strings.Join(listening, ", ") + "\n"
	}
	if p.leftOpen != "" {
		notes += "UNDECLARED PORTS ARE OPEN, since " + p.leftOpen + "\n"
	}
	_, err := io.WriteString(out, notes)
	return err
}
