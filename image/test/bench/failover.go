package main

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"keelson.dev/keelson/image/test/fixture"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/sdk/private/retry"
)

// taintAfter is when the baseline's operator sets the out-of-service taint.
const taintAfter = 5 * time.Minute

func (b bench) failover(ctx context.Context) ([]figure, error) {
	var ours, baseline samples
	err := b.alternate(ctx, b.cutPower(&ours, true), b.cutPower(&baseline, false))
	return []figure{{"failover", ours, baseline}}, err
}

// cutPower measures from the cut until the counter has written on another node.
func (b bench) cutPower(seconds *samples, withPlugin bool) trial {
	return func(ctx context.Context, lab rig.Lab) error {
		b, name := b, "baseline"
		if withPlugin {
			name = "ours"
		}
		b.files = fixture.Folder(filepath.Join(string(b.files), filepath.Base(lab.Dir))) // for a new journal
		nodes, err := b.siteWithCounter(ctx, lab, withPlugin)
		if err != nil {
			return err
		}
		first, err := awaitWrite(ctx, b.files, "")
		if err != nil {
			return err
		}
		at := slices.IndexFunc(nodes, func(n node) bool { return n.Name == first.Node })
		cut := time.Now()
		if err := nodes[at].Cut(ctx); err != nil {
			return err
		}
		if !withPlugin {
			if err := retry.Sleep(ctx, taintAfter-time.Since(cut)); err != nil {
				return err
			}
			if _, err := nodes[(at+1)%siteSize].Run(ctx, "kubectl", "taint", "node", first.Node,
				"node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"); err != nil {
				return err
			}
		}
		_, err = awaitWrite(ctx, b.files, first.Node)
		seconds.add(name, time.Since(cut).Seconds())
		return err
	}
}

func (b bench) siteWithCounter(ctx context.Context, lab rig.Lab, withPlugin bool) (nodes []node, _ error) {
	board, ready := "[plugins.kube-vip]\n", "until keelson status | grep -q 'armed with'; do sleep 0.5; done"
	if !withPlugin {
		board, ready = board+"[plugins.failover]\nenabled = false\n", "true"
	}
	shared, err := b.withFloatingAddress(ctx, board, siteSize)
	if err != nil {
		return nil, err
	}
	counter, err := b.files.Counter(ctx)
	if err != nil {
		return nil, err
	}
	for place := range siteSize {
		options := slices.Concat(shared, counter, b.files.DropIn(siteName(place)), []string{"--watchdog"})
		n, err := b.powerOn(ctx, lab, siteName(place), options)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, n)
	}
	for _, n := range nodes {
		if _, err := n.shell(ctx, "keelson wait --timeout 5m; "+ready); err != nil {
			return nil, err
		}
	}
	_, err = nodes[0].shell(ctx, fixture.StartCounter)
	return nodes, err
}

// awaitWrite waits until the counter has written on any node but one.
func awaitWrite(ctx context.Context, files fixture.Folder, notOn string) (fixture.Write, error) {
	for {
		if last, err := files.LastWrite(); err != nil || last.Node != notOn {
			return last, err
		}
		if err := retry.Sleep(ctx, 100*time.Millisecond); err != nil {
			return fixture.Write{}, err
		}
	}
}
