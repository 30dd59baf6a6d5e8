package doctor_test

import (
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/operator/doctor"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/sdk"
)

// files maps a path to its content, to "-> TARGET" for a link, or to gone.
type files = map[string]string

const gone = "(gone)"

func healthy() files {
	return files{
		"lib": "-> usr/lib", "sbin/init": "-> /lib/systemd/systemd", "usr/lib/systemd/systemd": "",
		"usr/bin/keelson": "", "usr/sbin/modprobe": "", "usr/sbin/tool": "-> /opt/tool", "opt/tool": "",
		"usr/lib/systemd/system/keelson.service":                     "",
		"etc/systemd/system/multi-user.target.wants/keelson.service": "-> /lib/systemd/system/keelson.service",
		"usr/lib/systemd/system/daemon.service":                      "ExecStart=daemon /run/daemon.toml",
		"usr/lib/modules/6.1/modules.dep":                            "kernel/net/br-filter.ko.xz: kernel/net/bridge.ko.xz\n",
		"usr/lib/modules/6.1/modules.builtin":                        "kernel/fs/overlay.ko\n",
		"boot/config-6.1":                                            "CONFIG_VETH=m\nCONFIG_NEW=y\n",
		"etc/fstab": "/dev/a / ext4 ro 0 0\n# /dev/b /var tmpfs rw\n" +
			"/dev/b /var ext4 errors=remount-ro\n",
		"etc/app": "-> /var/app",
	}
}

func examine(t *testing.T, target doctor.Target, changes files) doctor.Report {
	t.Helper()
	target.Root = t.TempDir()
	all := healthy()
	maps.Copy(all, changes)
	for name, content := range all {
		file := filepath.Join(target.Root, name)
		err := os.MkdirAll(filepath.Dir(file), 0o755)
		if link, isLink := strings.CutPrefix(content, "-> "); isLink {
			err = errors.Join(err, os.Symlink(link, file))
		} else if content != gone {
			err = errors.Join(err, os.WriteFile(file, []byte(content), 0o755))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	report, err := doctor.Examine(target,
		&catalog.Snapshot{Graph: graph.Build([]graph.Description{{Plugin: "p", Components: []sdk.Component{
			{Name: "app", Modules: []string{"overlay", "br_filter"}, Services: []string{"daemon"}, Requires: sdk.Requirements{
				Programs: []string{"other|tool"}, KernelOptions: []string{"CONFIG_VETH", "CONFIG_OLD|CONFIG_NEW"},
				Writable: []string{"/etc/app"},
				Disabled: []string{"daemon"}, ServiceConfigs: map[string]string{"daemon": "/run/daemon.toml"},
			}},
			{Name: "twin", Requires: sdk.Requirements{Programs: []string{"other|tool"}}},
			{Name: "elsewhere", Roles: []sdk.Role{sdk.Witness}, Services: []string{"absent"}},
		}}}, sdk.ControlPlane)})
	if err != nil {
		t.Fatal(err)
	}
	return report
}

// dynamic returns the start of a program that asks for a loader.
func dynamic(loader string) string {
	var program bytes.Buffer
	_ = binary.Write(&program, binary.LittleEndian, elf.Header64{
		Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Version: 1, Phoff: 64, Phentsize: 56, Phnum: 1,
	})
	_ = binary.Write(&program, binary.LittleEndian, elf.Prog64{
		Type: uint32(elf.PT_INTERP), Off: 120, Filesz: uint64(len(loader) + 1),
	})
	return program.String() + loader + "\x00"
}

func with(base, changes files) files {
	base = maps.Clone(base)
	maps.Copy(base, changes)
	return base
}

func TestFindings(t *testing.T) {
	var config bytes.Buffer
	zipper := gzip.NewWriter(&config)
	_, _ = zipper.Write([]byte("CONFIG_VETH=y\nCONFIG_OLD=y\n"))
	_ = zipper.Close()
	const mounts = "1 0 8:1 / / ro - squashfs /dev/a ro\n2 1 0:2 / /run rw - tmpfs tmpfs rw\n" +
		"3 1 8:2 / /var rw - ext4 /dev/b "
	booted := files{
		"proc/self/mountinfo": mounts + "rw\n", "proc/sys/kernel/osrelease": "7.0\n", "proc/config.gz": config.String(),
		"sys/module/overlay": "", "sys/module/br_filter": "",
	}
	openrc := files{
		"sbin/init": "", "sbin/openrc-run": "", "etc/init.d/keelson": "",
		"etc/runlevels/default/keelson": "-> /etc/init.d/keelson", "etc/init.d/daemon": "",
		"etc/conf.d/daemon": "/run/daemon.toml",
	}
	const units, unit = "etc/systemd/system/", "usr/lib/systemd/system/daemon.service"
	running := doctor.Target{Running: true}

	for name, c := range map[string]struct {
		target  doctor.Target
		changes files
		want    string
	}{
		"healthy": {},
		"dangling link": {
			changes: files{"opt/tool": "-> /bin/sh"}, want: "problem: the program other or tool is missing [app twin]",
		},
		"other libc": {
			changes: files{"opt/tool": dynamic("/lib64/ld-linux-x86-64.so.2")},
			want:    "/usr/sbin/tool needs /lib64/ld-linux-x86-64.so.2",
		},
		"no bash": {changes: files{"opt/tool": "#! /bin/bash -e\n"}, want: "needs /bin/bash, which"},
		"option": {
			changes: files{"boot/config-6.1": "# CONFIG_VETH is not set\nCONFIG_OLD=y"}, want: "the kernel lacks CONFIG_VETH",
		},
		"other's config": {
			changes: files{"boot/config-6.1": gone, "boot/config-5.4": "CONFIG_A=y"}, want: "unknown: the kernel's options",
		},
		"module":      {changes: files{"usr/lib/modules/6.1/modules.dep": ""}, want: "module br_filter is missing"},
		"no modprobe": {changes: files{"usr/sbin/modprobe": gone}, want: "modprobe is missing"},
		"read-only":   {changes: files{"etc/app": gone}, want: "/etc/app is read-only, because it is on /"},
		"in memory":   {changes: files{"etc/app": "-> ../run/app"}, want: "/etc/app would not survive a reboot"},
		"no fstab":    {changes: files{"etc/fstab": gone}, want: "unknown: what is writable"},
		"initramfs": {
			target: doctor.Target{Persistent: []string{"/var/lib"}}, changes: files{"etc/fstab": gone},
			want: "/etc/app is read-only",
		},
		"writable root": {target: doctor.Target{Persistent: []string{"/"}}, changes: files{"etc/fstab": gone}},
		"mount unit": {
			changes: files{
				"etc/app": gone, units + "etc-app.mount": "Where=/etc/app",
				units + "local-fs.target.requires/etc-app.mount": "-> ../etc-app.mount",
			},
		},
		"no service": {changes: files{unit: gone}, want: "service daemon is missing"},
		"masked":     {changes: files{units + "daemon.service": "-> /dev/null"}, want: "service daemon is masked"},
		"enabled": {
			changes: files{units + "a.target.wants/daemon.service": "-> /" + unit},
			want:    "must not be started at boot [app] remove /etc/systemd/system/a.target.wants/daemon.service",
		},
		"foreign unit": {
			changes: files{units + "daemon.service": "ExecStart=daemon"},
			want:    "does not read /run/daemon.toml [app] replace /etc/systemd/system/daemon.service",
		},
		"drop-in": {changes: files{unit: "ExecStart=daemon", units + "daemon.service.d/a.conf": "/run/daemon.toml"}},
		"host disabled": {
			changes: files{units + "multi-user.target.wants/keelson.service": gone}, want: "systemctl enable keelson",
		},
		"openrc": {changes: openrc},
		"runlevel": {
			changes: with(openrc, files{"etc/runlevels/boot/daemon": "-> /etc/init.d/daemon"}),
			want:    "remove /etc/runlevels/boot/daemon",
		},
		"booted": {target: running, changes: booted},
		"failed disk": {
			target: running, changes: with(booted, files{
				"proc/self/mountinfo": mounts + "rw\n4 3 8:3 / /var/app rw - ext4 /dev/c ro\n",
			}), want: "read-only, because it is on /var/app",
		},
		"other's module": {
			target: running, changes: with(booted, files{"sys/module/br_filter": gone}), want: "module br_filter is missing",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, f := range examine(t, c.target, c.changes).Findings {
				got = append(got, fmt.Sprintf("%s: %s %v %s", f.Severity, f.What, f.Components, f.WayOut))
			}
			if len(got) != min(len(c.want), 1) || !strings.Contains(strings.Join(got, ""), c.want) {
				t.Errorf("got %q, want only %q", got, c.want)
			}
		})
	}
}

func TestOnlyStrictFailsForTheUnknown(t *testing.T) {
	for _, c := range []struct {
		output doctor.Output
		remove string
		want   bool
	}{
		{doctor.Output{}, "etc/fstab", true},
		{doctor.Output{Strict: true}, "etc/fstab", false},
		{doctor.Output{JSON: true}, "opt/tool", false},
	} {
		var text strings.Builder
		passed, err := c.output.Write(&text, examine(t, doctor.Target{}, files{c.remove: gone}))
		if err != nil || passed != c.want {
			t.Errorf("%+v: got %t, %v:\n%s", c, passed, err, &text)
		}
	}
}
