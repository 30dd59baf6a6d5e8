// Command keelson-plugins is every first-party plugin in one file, to save
// flash. It serves the plugin that it is called as, through a link.
package main

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/access"
	"keelson.dev/keelson/plugins/assets"
	"keelson.dev/keelson/plugins/backup"
	"keelson.dev/keelson/plugins/boost"
	"keelson.dev/keelson/plugins/cdi"
	"keelson.dev/keelson/plugins/channel"
	"keelson.dev/keelson/plugins/controlagent"
	"keelson.dev/keelson/plugins/descheduler"
	"keelson.dev/keelson/plugins/disks"
	"keelson.dev/keelson/plugins/failover"
	"keelson.dev/keelson/plugins/failover/fence"
	"keelson.dev/keelson/plugins/firewall"
	"keelson.dev/keelson/plugins/flannel"
	"keelson.dev/keelson/plugins/k3s"
	"keelson.dev/keelson/plugins/kubeadm"
	"keelson.dev/keelson/plugins/kubevip"
	"keelson.dev/keelson/plugins/kubevirt"
	"keelson.dev/keelson/plugins/localstorage"
	"keelson.dev/keelson/plugins/login"
	"keelson.dev/keelson/plugins/longhorn"
	"keelson.dev/keelson/plugins/manifests"
	"keelson.dev/keelson/plugins/multus"
	"keelson.dev/keelson/plugins/network"
	"keelson.dev/keelson/plugins/node"
	"keelson.dev/keelson/plugins/proxy"
	"keelson.dev/keelson/plugins/report"
	"keelson.dev/keelson/plugins/sealed"
	"keelson.dev/keelson/plugins/sriov"
	"keelson.dev/keelson/plugins/tiebreaker"
	"keelson.dev/keelson/plugins/timesync"
	"keelson.dev/keelson/plugins/tunnel"
	"keelson.dev/keelson/plugins/upgrade"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/serve"
)

func plugins() map[string]func() sdk.Plugin {
	return map[string]func() sdk.Plugin{
		"access":        access.New,
		"assets":        assets.New,
		"backup":        backup.New,
		"boost":         boost.New,
		"cdi":           cdi.New,
		"channel":       channel.New,
		"control-agent": controlagent.New,
		"descheduler":   descheduler.New,
		"disks":         disks.New,
		"failover":      failover.New,
		"firewall":      firewall.New,
		"flannel":       flannel.New,
		"k3s":           k3s.New,
		"kube-vip":      kubevip.New,
		"kubeadm":       kubeadm.New,
		"kubevirt":      kubevirt.New,
		"local-storage": localstorage.New,
		"login":         login.New,
		"longhorn":      longhorn.New,
		"manifests":     manifests.New,
		"multus":        multus.New,
		"network":       network.New,
		"node":          node.New,
		"proxy":         proxy.New,
		"report":        report.New,
		"sealed":        sealed.New,
		"sriov":         sriov.New,
		"tie-breaker":   tiebreaker.New,
		"time":          timesync.New,
		"tunnel":        tunnel.New,
		"upgrade":       upgrade.New,
	}
}

func main() {
	if filepath.Base(os.Args[0]) == "failover" && slices.Equal(os.Args[1:], []string{"fence"}) {
		if err := fence.Main(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	if plugin, known := plugins()[filepath.Base(os.Args[0])]; known {
		serve.Plugin(plugin())
		return
	}
	if err := list(os.Args, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
}

// list is all that the program does under any other name.
func list(args []string, out io.Writer) error {
	names := slices.Sorted(maps.Keys(plugins()))
	if !slices.Equal(args[1:], []string{"--list"}) {
		return fmt.Errorf("%s is not a plugin: call this program through a link named one of %s, or with --list",
			filepath.Base(args[0]), strings.Join(names, ", "))
	}
	_, err := fmt.Fprintln(out, strings.Join(names, "\n"))
	return err
}
