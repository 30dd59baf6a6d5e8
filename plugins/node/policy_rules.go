package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk"
)

const (
	// policyQueue is far from the numbers that other programs take by default.
	policyQueue   = 0x4b45
	queuesFile    = "/proc/net/netfilter/nfnetlink_queue"
	queueTable    = "keelson-network-policy"
	enforcerTable = "kube-network-policies"
)

// queueRulesTemplate has the hooks and the exceptions of the enforcer's own table, each just ahead of it: DNS is
// checked before routing, as two queued queries can clash in conntrack later on, and root on the node
// passes, for the kubelet's probes. To those it adds the node's own ports, and IPv6 on the link.
const queueRulesTemplate = `table inet {table} {
	chain prerouting {
		type filter hook prerouting priority -96
		ct state established,related accept
		udp dport 53 {ip} saddr {pods} queue num {queue}
		udp dport 53 {ip} daddr {pods} queue num {queue}
	}
	chain input {
		type filter hook input priority 101
		iifname "lo" accept
		meta l4proto ipv6-icmp accept
		ct state new {ip} saddr {pods} queue num {queue}
	}
	chain postrouting {
		type filter hook postrouting priority 94
		ct state established,related accept
		meta l4proto ipv6-icmp accept
		meta skuid 0 accept
		oifname "{bridge}" ip6 saddr fe80::/10 drop
		udp dport 53 accept
		oifname "{bridge}" {ip} daddr {pods} queue num {queue}
		{ip} saddr {pods} queue num {queue}
	}
}
`

// queueRules is the nftables rules that send every new connection of a pod to the enforcer's queue, where the
// kernel drops it if nobody listens. The enforcer's own rules name only the pods that the API has an address
// for, and only once it runs, which would leave every pod open after a boot, and a new one for its first second.
type queueRules struct {
	podSubnets sdk.Subnets
	// asked and refusal keep the kernel's answer, which cannot change in a boot.
	asked   bool
	refusal string
}

// text has each rule that names the pods once for each of their subnets.
func (q *queueRules) text() (text []byte) {
	rules := strings.NewReplacer("{table}", queueTable, "{queue}", strconv.Itoa(policyQueue), "{bridge}", bridgeLink).
		Replace(queueRulesTemplate)
	for line := range strings.Lines(rules) {
		if !strings.Contains(line, "{pods}") {
			text = append(text, line...)
			continue
		}
		for _, subnet := range q.podSubnets {
			family := "ip"
			if subnet.Addr().Is6() {
				family = "ip6"
			}
			text = append(text, strings.NewReplacer("{ip}", family, "{pods}", subnet.Masked().String()).Replace(line)...)
		}
	}
	return text
}

// obstacle says why this node cannot enforce a policy, or is empty.
func (q *queueRules) obstacle(ctx context.Context, host *sdk.Host) (string, error) {
	for _, subnet := range q.podSubnets {
		bridged := bridgeFiltering(subnet)
		if value, _ := os.ReadFile(host.Path(bridged.path())); strings.TrimSpace(string(value)) != "1" {
			return fmt.Sprintf("traffic between its pods is not filtered; load br_netfilter, and leave %s at 1",
				bridged.name), nil
		}
	}
	if q.asked {
		return q.refusal, nil
	}
	_, err := host.Programs.Query(ctx, sdk.Program{Name: "nft", Args: []string{"--check", "--file", "-"}, Input: q.text()})
	if exit, refused := errors.AsType[*sdk.ExitError](err); refused {
		host.Log.Info("the kernel refuses the rules that enforce NetworkPolicy", "nft", exit.Stderr)
		q.refusal = "its kernel cannot queue packets from nftables; " +
			"build it with CONFIG_NFT_QUEUE and the rest that keelson doctor lists"
	} else if errors.Is(err, sdk.ErrNotFound) {
		q.refusal = "its image has no nft; add the package nftables"
	} else if err != nil {
		return "", err
	}
	q.asked = true
	return q.refusal, nil
}

func (q *queueRules) install(ctx context.Context, host *sdk.Host) error {
	_, err := host.Programs.Run(ctx, sdk.Program{Name: "nft", Args: []string{"--file", "-"}, Input: q.text()})
	return err
}

func hasTable(ctx context.Context, host *sdk.Host, name string) (bool, error) {
	_, err := host.Programs.Query(ctx, sdk.Program{Name: "nft", Args: []string{"list", "table", "inet", name}})
	if _, absent := errors.AsType[*sdk.ExitError](err); absent {
		return false, nil
	}
	return err == nil, sdk.IgnoreNotFound(err)
}

func deleteTable(ctx context.Context, host *sdk.Host, name string) error {
	_, err := host.Programs.Run(ctx, sdk.Program{Name: "nft", Args: []string{"delete", "table", "inet", name}})
	return err
}

// enforcerListens is true only once the enforcer has read every pod and policy.
func enforcerListens(host *sdk.Host) bool {
	queues, _ := os.ReadFile(host.Path(queuesFile)) // it comes with the first listener
	for line := range strings.Lines(string(queues)) {
		if fields := strings.Fields(line); len(fields) > 0 && fields[0] == strconv.Itoa(policyQueue) {
			return true
		}
	}
	return false
}
