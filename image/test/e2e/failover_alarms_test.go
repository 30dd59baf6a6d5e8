//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// longerThanATakeover is more than a silent node stays unmarked.
const longerThanATakeover = 40 * time.Second

// onService returns a script for either init system.
func onService(action, service string) string {
	return fmt.Sprintf("if [ -d /run/systemd/system ]; then systemctl %s %s; else rc-service %[2]s %[1]s; fi",
		action, service)
}

// signalInside returns a script that signals the node's processes whose command line matches.
func signalInside(signal, pattern string) string {
	return `for file in $(grep --files-with-matches --no-messages --text '` + pattern + `' /proc/[0-9]*/cmdline); do
		pid=${file%/*}; kill -` + signal + ` ${pid##*/}; done; [ -n "$pid" ]`
}

// outlastsItsSoftware takes away the API and Keelson everywhere, and kills the daemons that hold the watchdogs.
func (s fencedSite) outlastsItsSoftware(t *testing.T) {
	everywhere := func(script string) {
		for _, node := range []scenario.Node{s.a, s.b, s.w} {
			node.Shell(t, script)
		}
	}
	s.wantUntouched(t, func(_, _ scenario.Node) {
		everywhere(onService("stop", "keelson"))
		everywhere(signalInside("STOP", "^kube-apiserver.--"))
		everywhere(signalInside("KILL", "^/usr/libexec/keelson/plugins/failover.fence"))
		time.Sleep(longerThanAReset)
		everywhere(signalInside("CONT", "^kube-apiserver.--"))
		everywhere(onService("start", "keelson"))
		s.awaitWhole(t)
	})
}

func (s fencedSite) outlastsThePlugin(t *testing.T) {
	const dropIn = bootstrap.DropInDir + "/off.toml"
	s.wantUntouched(t, func(holder, _ scenario.Node) {
		send(t, holder, "plugins.failover.enabled = false\n", dropIn)
		holder.Run(t, "keelson", "reload")
		holder.Await(t, "the daemon to stop", "! { "+onService("status", "keelson-fence")+"; }")
		time.Sleep(longerThanATakeover)
		holder.Shell(t, "rm "+dropIn+"; keelson reload")
		s.awaitWhole(t)
	})
}

// outlastsAShutdown leaves one node of three, as a site's shutdown does.
func (s fencedSite) outlastsAShutdown(t *testing.T) {
	s.wantUntouched(t, func(_, other scenario.Node) {
		for _, node := range []scenario.Node{s.w, other} {
			_, _ = node.Rig.Run(t.Context(), "poweroff") // which may be killed before it exits
		}
		time.Sleep(longerThanAReset)
		for _, node := range []scenario.Node{s.w, other} {
			scenario.Eventually(t, node.Rig.Name+" to be off", func(ctx context.Context) error {
				if summary, err := node.Rig.Summary(ctx); err != nil || summary.On {
					return errors.Join(errors.New("it is on"), err)
				}
				return nil
			})
			node.Up(t)
		}
		s.awaitWhole(t)
	})
}

func (s fencedSite) outlastsLoad(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("LOAD"), "1h"))
	if err != nil {
		t.Fatalf("LOAD must be a duration, such as 10m: %v", err)
	}
	const load = `for i in $(seq $(nproc)); do sha256sum /dev/zero & done
		while :; do dd if=/dev/zero of=/var/load bs=1M count=256 conv=fsync status=none; done`
	nodes := []scenario.Node{s.a, s.b, s.w}
	s.wantUntouched(t, func(_, _ scenario.Node) {
		ended := make(chan error, len(nodes))
		for _, node := range nodes {
			command := node.Rig.Command(t.Context(), "timeout", fmt.Sprint(length.Seconds()), "sh", "-c", load)
			go func() { ended <- command.Run() }()
		}
		restarts := 0
		for began := time.Now(); time.Since(began) < length; restarts++ {
			if len(ended) > 0 {
				t.Fatalf("the load has ended early: %v", <-ended)
			}
			nodes[restarts%len(nodes)].Shell(t, onService("restart", "keelson"))
			time.Sleep(5 * time.Second)
		}
		for range nodes {
			<-ended // by its timeout
		}
		t.Logf("Keelson was restarted %d times in %s", restarts, length)
		s.awaitWhole(t)
	})
}
