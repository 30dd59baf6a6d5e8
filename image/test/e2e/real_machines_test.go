//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"keelson.dev/keelson/image/test/fixture"
)

const (
	guestAddress = "10.77.0.150"
	guestDisk    = "containerDisk: {image: '" + fixture.GuestImage + "'}"

	importedDisk = `
apiVersion: cdi.kubevirt.io/v1beta1
kind: DataVolume
metadata: {name: imported}
spec:
  source: {http: {url: "http://` + firstAddress + `:8000/guest.img"}}
  storage:
    accessModes: [ReadWriteOnce]
    resources: {requests: {storage: 64Mi}}
`
	// machineOnNode takes a name, a node, a volume's source, and the interfaces and networks.
	machineOnNode = `
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata: {name: %s}
spec:
  runStrategy: Always
  template:
    spec:
      nodeSelector: {kubernetes.io/hostname: %s}
      terminationGracePeriodSeconds: 120
      volumes: [{name: root, %s}]
      domain:
        memory: {guest: 192Mi}
        firmware: {serial: ` + guestAddress + `/24}
        devices:
          autoattachGraphicsDevice: false
          autoattachPodInterface: false
          disks: [{name: root, disk: {bus: virtio}}]
          interfaces: [%s]
      networks: [%s]
`
	snapshotOfStored = `
apiVersion: snapshot.kubevirt.io/v1beta1
kind: VirtualMachineSnapshot
metadata: {name: stored}
spec:
  source: {apiGroup: kubevirt.io, kind: VirtualMachine, name: stored}
`
	restoreOfStored = `
apiVersion: snapshot.kubevirt.io/v1beta1
kind: VirtualMachineRestore
metadata: {name: stored}
spec:
  virtualMachineSnapshotName: stored
  target: {apiGroup: kubevirt.io, kind: VirtualMachine, name: stored}
`
)

// awaitHistory waits for a guest's console to list the boots and shutdowns that its disk has seen.
func (s *realSite) awaitHistory(t *testing.T, machine, want string) {
	t.Helper()
	awaitValue(t, s.admin, `kubectl logs --selector=vm.kubevirt.io/name=`+machine+
		` --container=guest-console-log --tail=-1 |
		sed -n 's/.*guest history: //p' | tail -n 1`, want)
}

func (s *realSite) diskIsImported(t *testing.T) {
	s.admin.Run(t, "systemd-run", fixture.GuestDir+"/busybox", "httpd", "-f", "-p", "8000", "-h", fixture.GuestDir)
	s.create(t, importedDisk)
	awaitValue(t, s.admin, "kubectl get datavolume imported --output=jsonpath={.status.phase}", "Succeeded")
}

func (s *realSite) machineBootsFromTheImport(t *testing.T) {
	s.create(t, fmt.Sprintf(machineOnNode, "stored", "x", "dataVolume: {name: imported}", "", ""))
	s.awaitHistory(t, "stored", "boot;")
}

func (s *realSite) containerDiskAnswersOnTheLAN(t *testing.T) {
	s.create(t, fmt.Sprintf(machineOnNode, "on-lan", "x", guestDisk,
		"{name: lan, bridge: {}}", "{name: lan, multus: {networkName: lan}}"))
	s.awaitHistory(t, "on-lan", "boot;")
	await(t, s.admin, "the guest to answer", fixture.GuestDir+"/busybox ping -c 1 -I eth0 "+guestAddress)
	s.admin.Shell(t, "kubectl delete virtualmachine on-lan")
}

func (s *realSite) snapshotIsTaken(t *testing.T) {
	s.create(t, snapshotOfStored)
	awaitValue(t, s.admin, "kubectl get virtualmachinesnapshot stored --output=jsonpath='{.status.readyToUse} "+
		"{.status.snapshotVolumes.includedVolumes}'",
		`true ["root"]`)
}

func (s *realSite) shutdownReachesTheGuest(t *testing.T) {
	rebootedBy(t, s.worker, "reboot")
	awaitReady(t, s.worker)
	s.awaitHistory(t, "stored", "boot;shutdown;boot;")
	logSincePowerOn(t, s.worker, "runs its machine")
}

// snapshotIsRestored knows the snapshot's disk by its history, which lacks the shutdowns since.
func (s *realSite) snapshotIsRestored(t *testing.T) {
	const setStrategy = `kubectl patch virtualmachine stored --type=merge --patch='{"spec": {"runStrategy": "%s"}}'`
	s.admin.Shell(t, fmt.Sprintf(setStrategy, "Halted"))
	awaitValue(t, s.admin, "kubectl get virtualmachineinstances,pods --selector=vm.kubevirt.io/name=stored "+
		"--output=name", "")
	s.create(t, restoreOfStored)
	awaitValue(t, s.admin, "kubectl get virtualmachinerestore stored --output=jsonpath={.status.complete}", "true")
	await(t, s.admin, "the machine to be started", fmt.Sprintf(setStrategy, "Always"))
	s.awaitHistory(t, "stored", "boot;boot;")
}
