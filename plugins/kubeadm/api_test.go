package kubeadm

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"keelson.dev/keelson/sdk"
)

func (n *testNode) run(pods ...string) {
	var running []sdk.Container
	for _, pod := range pods {
		running = append(running, sdk.Container{ID: pod, Name: pod, Namespace: systemNamespace})
	}
	n.Runtime.SetRunning(running...)
}

func (n *testNode) failReadyz(text string) {
	n.Kube.Handle("/readyz", func(sdk.Request) ([]byte, error) { return nil, errors.New(text) })
}

func TestAFrozenEtcdIsNamed(t *testing.T) {
	t.Parallel()
	n := newTestSite(t).blank("a")
	n.settle(membershipName, filesName)
	etcd := exec.Command(program(t, "etcd"), n.etcdArgs()...)
	must(t, etcd.Start())
	t.Cleanup(func() { _, _ = etcd.Process.Kill(), etcd.Wait() })
	n.run(etcdPod, apiServer)
	n.failReadyz("[+]ping ok\n[-]etcd failed: reason withheld")
	eventually(t, func() error {
		if message := n.Check(apiServer).Message; !strings.HasPrefix(message, "the API server") {
			return errors.New(message)
		}
		return nil
	})
	must(t, etcd.Process.Signal(syscall.SIGSTOP))
	wantText(t, n.Check(apiServer).Message, "etcd, which runs and does not answer")
}

func TestAFlagThatAStaticPodRefusesIsQuoted(t *testing.T) {
	t.Parallel()
	n := newTestSite(t).blank("a")
	n.settle(membershipName, filesName)
	n.Apply(apiPodsName)
	n.failReadyz("connection refused")
	check := func(pod, output string, age time.Duration) sdk.Status {
		if n.run(); pod == apiServer {
			n.run(etcdPod)
		}
		log, written := "/var/log/pods/kube-system_"+pod+"-a_1/"+pod+"/0.log", time.Now().Add(-age)
		const prefix = "2026-01-01T00:00:00Z stderr F "
		n.WriteFile(log, prefix+strings.ReplaceAll(output, "\n", "\n"+prefix))
		must(t, os.Chtimes(n.Path(log), written, written))
		return n.Check(apiServer)
	}
	for _, pod := range []string{etcdPod, apiServer} {
		output, _ := exec.Command(program(t, pod), "--misspelt").CombinedOutput()
		if status := check(pod, string(output), 0); !status.Drifted || !strings.Contains(status.Message, "-misspelt") {
			t.Errorf("%s: got %+v", pod, status)
		}
		if status := check(pod, string(output), time.Hour); status.Drifted {
			t.Errorf("%s: the log of a pod that was replaced counts: %+v", pod, status)
		}
	}
	const failed = `E1231 11:02:09.388486    4604 run.go:72] "command failed" err=`
	for cause, want := range map[string]bool{
		`"loading audit policy file: open /nope: no such file or directory"`: true,
		`"context deadline exceeded"`:                                        false,
	} {
		if status := check(apiServer, failed+cause, 0); status.Drifted != want {
			t.Errorf("%s: got %+v", cause, status)
		}
	}
}
