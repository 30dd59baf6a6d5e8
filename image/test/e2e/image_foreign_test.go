//go:build e2e

package e2e

import (
	"runtime"
	"strings"
	"syscall"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/lab/labimages"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/image/test/scenario"
)

const (
	// runArm64Programs changes nothing outside its user namespace. It needs Linux 6.7.
	runArm64Programs = `mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
cat /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register
`
	// Debian's runc, since the official one takes a download from GitHub.
	debianRunc = "[build.programs]\nomit = ['runc']\n[build.os]\npackages = ['runc']\n"

	arm64Script = `
say "$(uname -m) under $(cat /proc/1/comm), $(kubelet --version)"
await_ready
export KUBECONFIG=/etc/kubernetes/admin.conf
until kubectl run lookup --restart=Never --image=` + labimages.ProbeImage + ` -- lookup ` + rig.ServiceName +
		`; do sleep 1; done
kubectl wait --for='jsonpath={.status.phase}=Succeeded' --timeout=3m pod/lookup
say "the pod printed $(kubectl logs lookup)"
poweroff -f
`
)

// TestImageForArm64Boots takes what `build` makes, under OpenRC, from UEFI firmware to a pod.
func TestImageForArm64Boots(t *testing.T) {
	scenario.Soak(t)
	if runtime.GOARCH != "amd64" {
		t.Skip("the scenario emulates arm64 on an amd64 workstation")
	}
	w := newWorkshopFor(t, "arm64", strings.Replace(diskBoard, "[build.os]\n", debianRunc, 1))
	w.addStickRunner(t)
	w.build(t, "board.img", "--arch", "arm64", "--init", string(osimage.OpenRC))
	w.shell(t, "truncate --size=8G board.img")
	wantReports(t, w.bootWith(t, arm64Script), "aarch64 under init", "ready after", `the pod printed .*10\.96\.0\.1`)
}

// ownUserNamespace keeps every user's ID.
func ownUserNamespace() *syscall.SysProcAttr {
	same := []syscall.SysProcIDMap{{ContainerID: 0, HostID: 0, Size: 1 << 16}}
	return &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS, UidMappings: same, GidMappings: same,
		GidMappingsEnableSetgroups: true,
	}
}
