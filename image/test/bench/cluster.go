package main

import (
	"context"
	"fmt"
	"net/netip"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/image/test/bench/plain"
	"keelson.dev/keelson/image/test/rig"
)

// site is one way to form a cluster: the options of its nodes, by their places.
type site struct {
	name    string
	options [siteSize][]string
	// conduct is what a person or a script does meanwhile, if anything.
	conduct func(context.Context, []node) error
	seconds samples
}

const (
	siteSize = 3
	// newSite skips the minute in which a founder that is planned alone asks whether it was wiped.
	newSite = "[plugins.kubeadm.site]\nfounder_wait = '0s'\n"
)

func siteName(place int) string { return string(rune('a' + place)) }

// siteAddresses are those that a new lab gives out first.
func siteAddresses() []netip.Addr {
	first := netip.MustParseAddr("10.77.0.10")
	return []netip.Addr{first, first.Next(), first.Next().Next()}
}

func (b bench) cluster(ctx context.Context) ([]figure, error) {
	shared, err := b.withFloatingAddress(ctx, "[plugins.kube-vip]\n", siteSize)
	if err != nil {
		return nil, err
	}
	ours, baseline := &site{name: "ours"}, &site{name: "baseline", conduct: joinOneByOne}
	procedure := plain.ForSite(b.init, siteAddresses())
	for place := range siteSize {
		ours.options[place] = append(b.files.DropIn(siteName(place)), shared...)
		if baseline.options[place], err = procedure.Options(string(b.files), place); err != nil {
			return nil, err
		}
	}
	err = b.alternate(ctx, b.form(baseline), b.form(ours))
	return []figure{{"cluster", ours.seconds, baseline.seconds}}, err
}

// withFloatingAddress plans a site of control planes, and returns the options that they share.
func (b bench) withFloatingAddress(ctx context.Context, board string, size int) ([]string, error) {
	var planned []string
	for place := range size {
		planned = append(planned, siteName(place)+"=control-plane")
	}
	if err := b.files.PlanSite(ctx, planned...); err != nil {
		return nil, err
	}
	config, err := b.files.Write("board.toml", board+newSite)
	if err != nil {
		return nil, err
	}
	upstream, err := manifests(ctx, "kube-vip")
	if err != nil {
		return nil, err
	}
	options, err := b.files.KubeVIP(ctx, upstream)
	return append(options, "--config", config), err
}

// form ends when each node's own API server is ready, and a pod on each has had its answer.
func (b bench) form(s *site) trial {
	return func(ctx context.Context, lab rig.Lab) error {
		var nodes []node
		for place, options := range s.options {
			n, err := b.powerOn(ctx, lab, siteName(place), options)
			if err != nil {
				return err
			}
			nodes = append(nodes, n)
		}
		group, ctx := errgroup.WithContext(ctx)
		if s.conduct != nil {
			group.Go(func() error { return s.conduct(ctx, nodes) })
		}
		for _, n := range nodes {
			group.Go(func() error {
				if err := n.StartOwnProbe(ctx); err != nil {
					return err
				}
				_, err := n.AwaitProbe(ctx)
				remark("%s, node %s: %.1f", s.name, n.Name, nodes[0].uptime())
				return err
			})
		}
		err := group.Wait()
		s.seconds.add(s.name, nodes[0].uptime())
		return err
	}
}

func joinOneByOne(ctx context.Context, nodes []node) error {
	for _, n := range nodes {
		join := fmt.Sprintf("touch %s; until [ -e %s ]; do sleep 0.1; done", plain.Turn, plain.Done)
		if _, err := n.shell(ctx, join); err != nil {
			return fmt.Errorf("wait for kubeadm on %s: %w", n.Name, err)
		}
	}
	return nil
}
