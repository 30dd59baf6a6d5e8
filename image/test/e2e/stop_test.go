//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/lab/labimages"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/image/test/scenario"
)

// diarist is a pod that runs the node's shell, and does something when it is told to end.
const diarist = `
apiVersion: v1
kind: Pod
metadata: {namespace: %[1]s, name: %[2]s}
spec:
  terminationGracePeriodSeconds: %[3]d
  automountServiceAccountToken: false
  containers:
    - name: diarist
      image: ` + labimages.ProbeImage + `
      command: [/usr/bin/sh, -c,
        'note() { echo "$@" >>/diary/ends; }; trap "%[4]s" TERM; : >/diary/%[2]s.up; ` +
	`while :; do sleep 600 & wait; done']
      env: [{name: PATH, value: /usr/bin}]
      volumeMounts: [{name: usr, mountPath: /usr}, {name: lib, mountPath: /lib},
        {name: lib64, mountPath: /lib64}, {name: diary, mountPath: /diary}%[5]s
  volumes:
    - {name: usr, hostPath: {path: /usr}}
    - {name: lib, hostPath: {path: /usr/lib}}
    - {name: lib64, hostPath: {path: /usr/lib64}}
    - {name: diary, hostPath: {path: /var/diary, type: DirectoryOrCreate}}
    - {name: plugins, hostPath: {path: /var/lib/kubelet/plugins}}
---`

const (
	asWorkload = `]
      lifecycle: {preStop: {exec: {command: [/usr/bin/sh, -c, 'echo pre-stop >>/diary/ends']}}}`
	asVolumeDriver = `, {name: plugins, mountPath: /plugins, mountPropagation: Bidirectional}]
      securityContext: {privileged: true}`
	// stagedVolume stands for a volume that a driver has mounted.
	stagedVolume = "/var/lib/kubelet/plugins/kubernetes.io/csi/test/1/globalmount"
)

func diarists() string {
	return "{apiVersion: v1, kind: Namespace, metadata: {name: store}}\n---" +
		fmt.Sprintf(diarist, "default", "workload", 50,
			"sleep 2; getent hosts "+rig.ServiceName+" && note workload-had-dns; exit", asWorkload) +
		fmt.Sprintf(diarist, "default", "deaf", 3, ":", "]") +
		fmt.Sprintf(diarist, "store", "driver", 50,
			"grep globalmount /proc/mounts || note storage-was-unused; exit", asVolumeDriver)
}

func TestFieldShutdownStopsPodsInOrder(t *testing.T) {
	scenario.Soak(t)
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		pods := scenario.File(t, "pods.yaml", diarists()) + ":/usr/share/keelson/manifests/diarists/"
		e := engines()[slices.IndexFunc(engines(), func(e engineUnderTest) bool { return e.init == init })]
		node := scenario.Up(t, scenario.NewLab(t), "stop", append(e.options(t, ""), "--init", string(init), "--add", pods)...)
		node.Wait(t)
		node.Await(t, "the pods to listen", "cd /var/diary; ls workload.up deaf.up driver.up")
		node.Shell(t, "mkdir -p "+stagedVolume+"; mount -t tmpfs tmpfs "+stagedVolume)

		before := node.Shell(t, containerProcesses)
		node.Shell(t, map[osimage.Init]string{
			osimage.Systemd: "systemctl stop keelson containerd; systemctl start keelson",
			osimage.OpenRC:  "rc-service keelson stop; rc-service containerd stop; rc-service keelson start",
		}[init])
		node.Wait(t)
		if after := node.Shell(t, containerProcesses); after != before {
			t.Fatalf("restarting services changed the containers' processes from %q to %q", before, after)
		}

		node.Reboot(t)
		got := strings.Fields(node.Shell(t, "cat /var/diary/ends"))
		if strings.Join(got, " ") != "pre-stop workload-had-dns storage-was-unused" {
			t.Errorf("the pods noted %q as they ended", got)
		}
	})
}

const restartHook = `#!/bin/sh
echo "containers: $(ctr --namespace k8s.io tasks list | grep -c RUNNING)" >>/var/hook-runs
`

func (e engineUnderTest) stopsAndStarts(t *testing.T, node scenario.Node) {
	id := node.Shell(t, clusterID)
	engineProcesses := "pgrep --list-full " + running(e.program+"|kubelet|kube-apiserver|etcd") + " || true"
	if node.Shell(t, engineProcesses) == "" {
		t.Fatal("no process of the engine is to be seen before the stop")
	}
	t.Log(node.Run(t, "keelson", "stop"))
	node.Run(t, "kill", "-9", fmt.Sprint(node.Status(t).PID))
	node.Await(t, "a new host to keep the engine stopped", `keelson why | grep 'stopped until "keelson start"'`)
	node.Wait(t, "runtime")
	if left := node.Shell(t, containerProcesses+"; "+engineProcesses); left != "" {
		t.Errorf("these still run: %s", left)
	}
	node.Run(t, "keelson", "start")
	wantCluster(t, node, id)
	node.Await(t, "the workload", "pgrep --exact probe")
	node.Shell(t, "test ! -e /var/hook-runs") // nor after the kills and the power cut
}

func (e engineUnderTest) restartsWithHooks(t *testing.T, node scenario.Node) {
	scenario.Soak(t)
	before := node.Shell(t, e.process())
	node.Run(t, "keelson", "restart")
	if runs := node.Shell(t, "cat /var/hook-runs"); runs != "containers: 0" || node.Shell(t, e.process()) == before {
		t.Errorf("want a new %s, and one run of the hook while nothing ran; the hook noted %q", e.program, runs)
	}
	node.Await(t, "the workload", "pgrep --exact probe")
}
