package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/image/test/rig"
)

const (
	// afterBoot lets the last pods start, and the last Checks end.
	afterBoot = time.Minute
	// idlePeriod takes in every Check, the slowest of which come that often.
	idlePeriod = 5 * time.Minute

	// The API server sees this folder, and prints in its log the writes of the host's group and of the agent.
	auditFile   = "/etc/kubernetes/pki/audit.yaml"
	auditConfig = "[plugins.kubeadm.extra_args.api_server]\naudit-log-path = '-'\naudit-policy-file = '" + auditFile +
		"'\n"
	auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: Metadata, userGroups: ["system:masters"], verbs: [create, update, patch, delete, deletecollection]}
  - {level: Metadata, users: ["system:serviceaccount:kube-system:keelson-agent"],
    verbs: [create, update, patch, delete, deletecollection]}
`
	// listWrites prints a line for each of Keelson's but the Lease's, and for each line of its own log.
	listWrites = `cat /var/log/pods/kube-system_kube-apiserver-*/*/*.log* | grep -ao '{"kind":"Event".*' |
	jq -r 'select((.userAgent | startswith("keelson")) and .objectRef.name != "keelson-applier")
		| "API: " + .verb + " " + .requestURI'
keelson logs >/run/keelson.log; sed 's/^/log: /' /run/keelson.log`

	// wholeNode skips a process that ends meanwhile.
	wholeNode = `cat /proc/[0-9]*/smaps_rollup 2>/dev/null | awk '$1 == "Pss:" {sum += $2} END {print sum / 1024}'
sync --file-system /var; disk=$(findmnt --noheadings --nofsroot --output SOURCE /var)
awk -v disk=${disk#/dev/} '$3 == disk {printf "%f", $10 / 2048}' /proc/diskstats`
)

// rest is what a node had used at some moment.
type rest struct {
	ours, kubelet usage
	// memory is that of all its processes, and written what its disk has taken, in MiB.
	memory, written float64
	writes          []string
}

// restAfter fails unless the node is still ready, with the same host.
func (n node) restAfter(ctx context.Context, period time.Duration, ours []string) (r rest, err error) {
	select {
	case <-ctx.Done():
		return r, ctx.Err()
	case <-time.After(period):
	}
	out, err := n.shell(ctx, "keelson status >&2; "+listWrites)
	r.writes = strings.Split(out, "\n")
	if err != nil {
		return r, err
	}
	if r.ours, err = n.usage(ctx, ours...); err != nil {
		return r, err
	}
	if r.kubelet, err = n.usage(ctx, "$(pgrep --oldest --exact kubelet)"); err != nil {
		return r, err
	}
	err = n.numbers(ctx, wholeNode, &r.memory, &r.written)
	return r, err
}

// watchIdle looks at a node that has nothing left to do, before and after the idle period.
func (b bench) watchIdle(ctx context.Context, options []string) (before, after rest, err error) {
	err = trial(func(ctx context.Context, lab rig.Lab) error {
		n, err := b.powerOn(ctx, lab, "a", options)
		if err != nil {
			return err
		}
		device, err := n.settle(ctx)
		if err != nil {
			return err
		}
		remark("the host and %d plugins", len(device.Plugins))
		if before, err = n.restAfter(ctx, afterBoot, processes(device)); err != nil {
			return err
		}
		after, err = n.restAfter(ctx, idlePeriod, processes(device))
		return err
	}).run(ctx)
	return before, after, err
}

func againstTheKubelet(suffix string, before, after rest) []figure {
	return []figure{
		{"idle-memory" + suffix, samples{after.ours.memory}, samples{after.kubelet.memory}},
		{
			"idle-cpu" + suffix, samples{after.ours.seconds - before.ours.seconds},
			samples{after.kubelet.seconds - before.kubelet.seconds},
		},
	}
}

func (b bench) idle(ctx context.Context) ([]figure, error) {
	options, optionsErr := b.everyPlugin(ctx, auditConfig)
	policy, policyErr := b.files.Write("audit.yaml", auditPolicy)
	if err := errors.Join(optionsErr, policyErr); err != nil {
		return nil, err
	}
	before, after, err := b.watchIdle(ctx, append(options, "--add", policy+":"+auditFile))
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(before.writes, func(line string) bool { return strings.HasPrefix(line, "API: ") }) {
		return nil, errors.New("the API server's log shows none of the boot's writes, so it would show no others")
	}
	writes := added(before.writes, after.writes)
	if written := after.ours.written - before.ours.written; written > 0 {
		writes = append(writes, fmt.Sprintf("disk: %.0f bytes", written))
	}
	for _, write := range writes {
		remark("%s", write)
	}
	return append(againstTheKubelet("", before, after), figure{"idle-writes", samples{float64(len(writes))}, nil}), nil
}

// footprint is that of a node with an empty config.
func (b bench) footprint(ctx context.Context) ([]figure, error) {
	before, after, err := b.watchIdle(ctx, nil)
	return append(againstTheKubelet("-plain", before, after),
		figure{"node-memory", samples{after.memory}, nil},
		figure{"node-writes-daily", samples{(after.written - before.written) * float64(24*time.Hour/idlePeriod)}, nil},
	), err
}

// added returns what is left of after, once each line of before is removed from it.
func added(before, after []string) []string {
	after = slices.Clone(after)
	for _, line := range before {
		if at := slices.Index(after, line); at >= 0 {
			after = slices.Delete(after, at, at+1)
		}
	}
	return after
}
