package rig

import (
	"context"
	"fmt"
	"strings"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/lab/labimages"
)

// ServiceName is a Service that every cluster has.
const ServiceName = "kubernetes.default.svc.cluster.local."

// The waits poll with small programs, to leave the processor to the node.
const (
	startProbe = `
until [ -s /etc/kubernetes/admin.conf ] &&
	curl -fsm2 --cacert /etc/kubernetes/pki/ca.crt "https://$(hostname):6443/readyz"; do sleep 0.2; done
ctr images check --quiet | grep -q probe || ctr images import ` + osimage.ArchiveDir + `/probe.tar || exit
jq --null-input --arg node "$1" '{apiVersion: "v1", kind: "Pod", metadata: {name: "probe"}, spec: {
		containers: [{name: "probe", image: "` + labimages.ProbeImage + `", args: ["watch", "` + ServiceName + `"]}],
		tolerations: [{operator: "Exists"}], terminationGracePeriodSeconds: 1}}
	| if $node != "" then .metadata.name += "-" + $node
		| .spec.nodeSelector["kubernetes.io/hostname"] = $node else . end' >/run/probe.json
until kubectl create --filename=/run/probe.json; do sleep 0.5; done`

	// /run/lab is filled at power-on, so an earlier boot's log is older.
	awaitProbe = `
until find /var/log/pods/default_probe[_-]* -name '*.log' -newer /run/lab/boot_id -exec cat {} + 2>/dev/null |
	grep -a ' is '; do sleep 0.1; done`
)

// StartProbe waits for the API server and creates the pod default/probe. On
// each boot that pod looks up ServiceName until it has an answer, then sleeps.
func (n Node) StartProbe(ctx context.Context) error { return n.startProbe(ctx, "") }

// StartOwnProbe is for a cluster: its pod, default/probe-NODE, runs on this node.
func (n Node) StartOwnProbe(ctx context.Context) error { return n.startProbe(ctx, n.Name) }

func (n Node) startProbe(ctx context.Context, on string) error {
	if _, err := n.Run(ctx, "sh", "-c", startProbe, "sh", on); err != nil {
		return fmt.Errorf("wait for the API server to accept the probe pod: %w", err)
	}
	return nil
}

// AwaitProbe waits until the probe pod has had an answer in this boot, and returns the address.
func (n Node) AwaitProbe(ctx context.Context) (string, error) {
	out, err := n.Run(ctx, "sh", "-c", awaitProbe)
	if err != nil {
		return "", fmt.Errorf("wait for the probe pod to resolve %s: %w", ServiceName, err)
	}
	words := strings.Fields(out)
	return words[len(words)-1], nil
}
