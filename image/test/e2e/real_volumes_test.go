//go:build e2e

package e2e

import (
	"crypto/rand"
	"testing"

	"keelson.dev/keelson/image/test/fixture"
)

const (
	claim = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 64Mi}}
`
	claimUser = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: user}
spec:
  selector: {matchLabels: {app: user}}
  template:
    metadata: {labels: {app: user}}
    spec:
      nodeSelector: {kubernetes.io/hostname: x}
      terminationGracePeriodSeconds: 1
      containers:
        - name: shell
          image: ` + fixture.ShellImage + `
          args: [sleep, infinity]
          volumeMounts: [{name: data, mountPath: /data}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
`
	inUser = "kubectl exec user-0 -- /bin/busybox "
	// dataVolume is Longhorn's object for the claim.
	dataVolume = "kubectl --namespace=longhorn-system get volumes.longhorn.io $(kubectl get pvc data " +
		"--output=jsonpath={.spec.volumeName}) "
)

func (s *realSite) claimBinds(t *testing.T) {
	s.create(t, claim)
	awaitValue(t, s.admin, "kubectl get pvc data --output=jsonpath={.status.phase}", "Bound")
	wantOutput(t, s.admin, dataVolume+"--output=jsonpath={.spec.numberOfReplicas}", "1")
}

func (s *realSite) podMounts(t *testing.T) {
	s.create(t, claimUser)
	await(t, s.admin, "the volume to be mounted", inUser+"grep '^/dev/longhorn/.* /data ' /proc/mounts")
}

func (s *realSite) volumeHasTwoReplicas(t *testing.T) {
	awaitValue(t, s.admin, dataVolume+"--output=jsonpath='{.spec.numberOfReplicas} {.status.robustness}'", "2 healthy")
	awaitValue(t, s.admin, `kubectl --namespace=longhorn-system get replicas.longhorn.io --output=json \
		--selector=longhornvolume=$(kubectl get pvc data --output=jsonpath={.spec.volumeName}) |
		jq -r '[.items[].spec | select(.healthyAt != "" and .failedAt == "") | .nodeID] | sort | join(" ")'`, "a x")
}

// dataOutlasts writes to the volume and syncs, and wants the text back after the event.
func (s *realSite) dataOutlasts(t *testing.T, event func()) {
	text := rand.Text()
	s.admin.Shell(t, inUser+"sh -ec 'echo "+text+" >/data/text; /bin/busybox sync /data/text /data'")
	event()
	awaitReady(t, s.worker)
	if got := await(t, s.admin, "the volume to be read", inUser+"cat /data/text"); got != text {
		t.Fatalf("the volume contains %q, want %q", got, text)
	}
	s.volumeHasTwoReplicas(t)
}

func (s *realSite) dataOutlastsACut(t *testing.T) {
	s.dataOutlasts(t, func() {
		s.worker.Cut(t)
		s.worker.Up(t)
	})
}

func (s *realSite) dataOutlastsAReboot(t *testing.T) {
	s.dataOutlasts(t, func() { rebootedBy(t, s.worker, "keelson reboot --reason test") })
}
