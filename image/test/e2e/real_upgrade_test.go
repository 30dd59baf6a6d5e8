//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"keelson.dev/keelson/image/test/scenario"
)

const engineImages = "kubectl --namespace=longhorn-system get engineimages --output=jsonpath={.items[*].status.version}"

// TestRealUpgradeOfMachines takes a node that runs a machine from the previous releases to the newest.
func TestRealUpgradeOfMachines(t *testing.T) {
	s := newRealSite(t, machinesBoard(t, "previous.toml"))
	s.awaitReleases(t, 1)
	scenario.Step(t, "a claim binds", s.claimBinds)
	scenario.Step(t, "a machine boots", func(t *testing.T) {
		s.create(t, fmt.Sprintf(machineOnNode, "kept", "a", guestDisk, "", ""))
		s.awaitHistory(t, "kept", "boot;")
	})
	scenario.Step(t, "the add-ons are upgraded", func(t *testing.T) {
		powerCycle(t, s.admin, "--config", machinesBoard(t, "newest.toml"))
		s.awaitReleases(t, 0)
		awaitReady(t, s.admin)
	})
	scenario.Step(t, "the machine runs on the new release", func(t *testing.T) {
		_, kubevirt, _ := releases(t, 0)
		s.admin.Shell(t, "kubectl delete virtualmachineinstance kept --ignore-not-found")
		awaitValue(t, s.admin, "kubectl get virtualmachineinstance kept --output=jsonpath='{.status.phase} "+
			"{.status.launcherContainerImageVersion}'",
			"Running quay.io/kubevirt/virt-launcher:"+kubevirt.Tag())
		s.awaitHistory(t, "kept", "boot;")
	})
	scenario.Step(t, "the old engine goes", s.oldEngineGoes)
	scenario.Step(t, "removal", s.removeAll)
}

// TestRealUpgradeOfAVolume takes a site with a volume in use from the previous Longhorn to the newest.
func TestRealUpgradeOfAVolume(t *testing.T) {
	previous, newest := machinesBoard(t, "volumes.toml", "previous.toml"), machinesBoard(t, "volumes.toml", "newest.toml")
	s := newRealSite(t, previous)
	scenario.Step(t, "a claim binds", s.claimBinds)
	s.addWorker(t, previous)
	scenario.Step(t, "a pod mounts it", s.podMounts)
	scenario.Step(t, "it has gained a replica", s.volumeHasTwoReplicas)
	scenario.Step(t, "its data outlasts keelson reboot", s.dataOutlastsAReboot)
	scenario.Step(t, "and the upgrade", func(t *testing.T) {
		s.dataOutlasts(t, func() {
			powerCycle(t, s.worker, "--config", newest)
			powerCycle(t, s.admin, "--config", newest)
			longhorn, _, _ := releases(t, 0)
			await(t, s.admin, "the new engine", engineImages+" | grep -F "+longhorn.Tag())
			s.admin.Shell(t, calmEngineProbes)
			awaitReady(t, s.admin)
		})
	})
	scenario.Step(t, "the old engine goes", s.oldEngineGoes)
}

func (s *realSite) awaitReleases(t *testing.T, behind int) {
	t.Helper()
	longhorn, kubevirt, cdi := releases(t, behind)
	awaitValue(t, s.admin, runningReleases, longhorn.Tag()+" "+kubevirt.Tag()+" "+cdi.Tag())
}

func (s *realSite) oldEngineGoes(t *testing.T) {
	longhorn, _, _ := releases(t, 0)
	awaitValue(t, s.admin, engineImages, longhorn.Tag())
}
