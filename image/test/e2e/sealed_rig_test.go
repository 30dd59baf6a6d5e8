//go:build e2e

package e2e

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/test/scenario"
)

const (
	secureFirmware = "/usr/share/OVMF/OVMF_CODE_4M.secboot.fd"
	blankVariables = "/usr/share/OVMF/OVMF_VARS_4M.fd"
	// boxLimit is how long a box may take over one thing. It only keeps a broken run from hanging.
	boxLimit = 20 * time.Minute

	// sealedBoard has all Sealed scenarios share one Debian root for each init system. Its text goes on in [build.os].
	// The arguments are for speed under emulation.
	sealedBoard = `[build.files]
"/etc/rc.local" = "rc.local"
[build.os]
kernel = "linux-image-cloud-{arch}"
compression = "none"
kernel_args = ["mitigations=off", "tsc=reliable", "no_timer_check", "nowatchdog", "init_on_alloc=0",
	"cryptomgr.notests", "loglevel=5"]
`
	// signedBoard goes after sealedBoard.
	signedBoard = "boot_certificate = 'boot.crt'\n"
	// noKubernetes makes a board that is ready in seconds.
	noKubernetes = "[cluster]\nengine = ''\n[plugins.manifests]\nenabled = false\n"

	// The image has no login. So its rc.local, which both init systems run, starts a shell on the second serial port.
	serialShell = `#!/bin/sh
export PATH=/usr/sbin:/usr/bin
setsid sh -c 'exec <>/dev/ttyS1 >&0 2>&0; stty raw -echo; echo "the shell is up"; cat | sh' &
`
	secureBootPC = `-machine q35,smm=on -global driver=cfi.pflash01,property=secure,value=on -cpu Nehalem -smp 2
		-accel tcg,thread=multi -nodefaults -display none -no-reboot -boot menu=on,splash-time=0 -device virtio-rng-pci
		-drive if=pflash,format=raw,readonly=on,file=` + secureFirmware + `
		-chardev stdio,id=console,signal=off,logfile=console.log,logappend=on -serial chardev:console`
)

// newSealedWorkshop has the keys release.key and boot.key. The text goes on in [build.os].
func newSealedWorkshop(t *testing.T, more string) workshop {
	t.Helper()
	scenario.Soak(t)
	if runtime.GOARCH != "amd64" {
		t.Skip("the lab assembles images for this machine, and the scenario emulates a PC")
	}
	if _, err := exec.LookPath("swtpm_setup"); err != nil {
		testenv.Skip(t, "this test needs QEMU, OVMF and swtpm: run `sudo image/scripts/deps soak`")
	}
	w := newWorkshop(t, sealedBoard+more)
	w.write(t, "rc.local", serialShell)
	w.shell(t, `chmod +x rc.local; "$0" key release; "$0" key --secure-boot boot
		sed -i 's/^\[build\]$/&\nkeys = ["release.pub"]/' board.toml`)
	return w
}

// box is a PC with UEFI firmware. Its fields name files in the workshop, and may be changed while it is off.
type box struct {
	w    workshop
	disk string
	// variables are the firmware's. Those of [workshop.enroll] turn Secure Boot on.
	variables string
	// tpm is the folder of its TPM's state, which is made if need be. Without one, it has no TPM.
	tpm string
	// disks are further disks, from /dev/vdb on.
	disks  []string
	memory string
}

// newBox has Secure Boot on with boot.key, and a TPM.
func (w workshop) newBox(t *testing.T, disk string) *box {
	t.Helper()
	return &box{w: w, disk: disk, variables: w.enroll(t, "boot"), tpm: "tpm", memory: "1G"}
}

// noKeys returns the variables of firmware with Secure Boot off.
func (w workshop) noKeys(t *testing.T) string {
	w.shell(t, `cp "$1" blank.vars`, blankVariables)
	return "blank.vars"
}

// enroll returns the variables of firmware that trusts only the boot key of this name.
func (w workshop) enroll(t *testing.T, key string) string {
	t.Helper()
	if _, err := os.Stat(w.path(key + ".vars")); err != nil {
		w.shell(t, `mkdir "$1.files"; cp "$2" "$1.vars"`, key, blankVariables)
		w.write(t, key+".files/startup.nsh", "dmpstore -all -l fs0:\\keys\r\nreset -s\r\n")
		w.write(t, key+".files/keys", w.variableDump(t, key))
		factory := &box{w: w, disk: "fat:rw:" + key + ".files", variables: key + ".vars", memory: "256M"}
		on := factory.powerOn(t)
		on.await(t, "startup.nsh")
		on.press(t, " ")
		on.awaitOff(t)
	}
	return key + ".vars"
}

// variableDump has a key's files in the form from which the firmware's shell sets variables.
func (w workshop) variableDump(t *testing.T, key string) string {
	const (
		securityDatabase = "\xcb\xb2\x19\xd7\x3a\x3d\x96\x45\xa3\xbc\xda\xd0\x0e\x67\x65\x6f"
		global           = "\x61\xdf\xe4\x8b\xca\x93\xd2\x11\xaa\x0d\x00\xe0\x98\x03\x2b\x8c"
		authenticated    = "\x27\x00\x00\x00"
	)
	var dump []byte
	for _, variable := range [][2]string{{"db", securityDatabase}, {"KEK", global}, {"PK", global}} {
		content, err := os.ReadFile(w.path(key + ".enroll/" + variable[0] + ".auth"))
		scenario.Must(t, err)
		name := strings.Join(strings.Split(variable[0], ""), "\x00") + "\x00\x00\x00" // in UTF-16
		entry := binary.LittleEndian.AppendUint32(nil, uint32(len(name)))
		entry = binary.LittleEndian.AppendUint32(entry, uint32(len(content)))
		entry = append(entry, name+variable[1]+authenticated+string(content)...)
		dump = binary.LittleEndian.AppendUint32(append(dump, entry...), crc32.ChecksumIEEE(entry))
	}
	return string(dump)
}

// poweredBox is one boot of a box. It ends with a reboot, a shutdown, a cut or the test.
type poweredBox struct {
	keyboard io.Writer
	console  *transcript
	shell    *transcript
	shellIn  net.Conn
	commands int
	// cut pulls the plug.
	cut func()
}

func (b *box) powerOn(t *testing.T) *poweredBox {
	t.Helper()
	sockets, err := os.MkdirTemp("", "box") // a socket's path must be short
	scenario.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(sockets) })
	listener, err := net.Listen("unix", filepath.Join(sockets, "shell"))
	scenario.Must(t, err)
	defer func() { _ = listener.Close() }()
	args := strings.Fields(secureBootPC + " -m " + b.memory + " -serial unix:" + listener.Addr().String() +
		" -drive if=pflash,format=raw,file=" + b.variables +
		" -drive id=disk,if=none,format=raw,cache=unsafe,file=" + b.disk + " -device virtio-blk-pci,drive=disk,bootindex=0")
	for i, disk := range b.disks {
		args = append(args, "-drive", fmt.Sprintf("id=more%d,if=none,format=raw,cache=unsafe,file=%s", i, disk),
			"-device", fmt.Sprintf("virtio-blk-pci,drive=more%d", i))
	}
	if !strings.HasPrefix(b.disk, "fat:") { // or the firmware would try the network before its shell
		args = append(args, "-netdev", "user,id=lan,restrict=on", "-device", "virtio-net-pci,netdev=lan,romfile=")
	}
	stopTPM := func() {}
	if b.tpm != "" {
		stopTPM = b.startTPM(t, filepath.Join(sockets, "tpm"))
		args = append(args, "-chardev", "socket,id=tpm,path="+filepath.Join(sockets, "tpm"),
			"-tpmdev", "emulator,id=tpm,chardev=tpm", "-device", "tpm-tis,tpmdev=tpm")
	}
	qemu := b.command("qemu-system-x86_64", args...)
	keyboard, err := qemu.StdinPipe()
	scenario.Must(t, err)
	screen, err := qemu.StdoutPipe()
	scenario.Must(t, err)
	qemu.Stderr = qemu.Stdout
	scenario.Must(t, qemu.Start())
	on := &poweredBox{keyboard: keyboard, console: record(screen)}
	on.cut = sync.OnceFunc(func() {
		_ = qemu.Process.Kill()
		<-on.console.ended
		_ = qemu.Wait() // it was killed
		stopTPM()
	})
	t.Cleanup(on.cut)
	go func() {
		<-on.console.ended
		_ = listener.Close() // in case QEMU never connects
	}()
	if on.shellIn, err = listener.Accept(); err != nil {
		t.Fatalf("QEMU did not start: %s", on.console)
	}
	t.Cleanup(func() { _ = on.shellIn.Close() })
	on.shell = record(on.shellIn)
	return on
}

func (b *box) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.SysProcAttr = b.w.dir, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func (b *box) startTPM(t *testing.T, socket string) (stop func()) {
	t.Helper()
	// Each further bank would hash the kernel again.
	b.w.shell(t, `[ -d "$1" ] || { mkdir "$1"; swtpm_setup --tpm2 --tpmstate "$PWD/$1" --pcr-banks sha256; }`, b.tpm)
	swtpm := b.command("swtpm", "socket", "--tpm2", "--tpmstate", "dir="+b.w.path(b.tpm),
		"--ctrl", "type=unixio,path="+socket)
	scenario.Must(t, swtpm.Start())
	stop = sync.OnceFunc(func() {
		_ = swtpm.Process.Kill()
		_ = swtpm.Wait() // it was killed
	})
	t.Cleanup(stop)
	b.w.shell(t, `timeout 60 sh -c 'until [ -S "$0" ]; do sleep 0.05; done' "$1"`, socket)
	return stop
}

// await returns what the console has shown since the last await, up to the end of a pattern's match.
func (p *poweredBox) await(t *testing.T, pattern string) string {
	t.Helper()
	return p.read(t, p.console, pattern)
}

// press types on the console.
func (p *poweredBox) press(t *testing.T, keys string) {
	t.Helper()
	_, err := io.WriteString(p.keyboard, keys)
	scenario.Must(t, err)
}

// awaitOff waits for a reboot or a shutdown, and returns the whole console.
func (p *poweredBox) awaitOff(t *testing.T) string {
	t.Helper()
	select {
	case <-p.console.ended:
	case <-time.After(boxLimit):
		t.Fatalf("the box is still on; its console ends:\n%s", run.Tail(p.console.String()))
	}
	p.cut()
	return p.console.String()
}

// start gives a script to the box's shell, once that is up, and does not wait for it.
func (p *poweredBox) start(t *testing.T, script string) {
	t.Helper()
	if p.commands++; p.commands == 1 {
		p.read(t, p.shell, "the shell is up\n")
	}
	_, err := fmt.Fprintf(p.shellIn, "(set -e\n%s\n) </dev/null; echo \"[exit $?]\"\n", script)
	scenario.Must(t, err)
}

// run returns the output of a script, which must succeed.
func (p *poweredBox) run(t *testing.T, script string) string {
	t.Helper()
	p.start(t, script)
	output, ok := strings.CutSuffix(p.read(t, p.shell, `\[exit \d+\]\n`), "[exit 0]\n")
	if !ok {
		t.Fatalf("%s\nfailed:\n%s\nThe console ends:\n%s", script, output, run.Tail(p.console.String()))
	}
	return strings.TrimSpace(output)
}

// want runs a script, whose output must match a pattern.
func (p *poweredBox) want(t *testing.T, script, pattern string) {
	t.Helper()
	if output := p.run(t, script); !regexp.MustCompile(pattern).MatchString(output) {
		t.Fatalf("%s\nprinted:\n%s\nwant: %s", script, output, pattern)
	}
}

// shutDown is orderly.
func (p *poweredBox) shutDown(t *testing.T) {
	t.Helper()
	p.start(t, "poweroff")
	p.awaitOff(t)
}

func (p *poweredBox) read(t *testing.T, from *transcript, pattern string) string {
	t.Helper()
	text, found := from.next(regexp.MustCompile(pattern))
	if !found {
		t.Fatalf("the box never showed %q; its shell ends:\n%s\nand its console:\n%s", pattern,
			run.Tail(p.shell.String()), run.Tail(p.console.String()))
	}
	return text
}

// transcript is all that a serial port has sent.
type transcript struct {
	mu       sync.Mutex
	text     []byte
	consumed int
	grown    chan struct{}
	ended    chan struct{}
}

func record(port io.Reader) *transcript {
	s := &transcript{grown: make(chan struct{}, 1), ended: make(chan struct{})}
	go func() {
		_, _ = io.Copy(s, port) // until QEMU ends
		close(s.ended)
	}()
	return s
}

func (s *transcript) Write(more []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.text = append(s.text, strings.ReplaceAll(string(more), "\r", "")...)
	select {
	case s.grown <- struct{}{}:
	default:
	}
	return len(more), nil
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return string(s.text)
}

func (s *transcript) next(pattern *regexp.Regexp) (string, bool) {
	for limit, last := time.After(boxLimit), false; ; {
		rest := s.String()[s.consumed:]
		if match := pattern.FindStringIndex(rest); match != nil {
			s.consumed += match[1]
			return rest[:match[1]], true
		} else if last {
			return "", false
		}
		select {
		case <-s.grown:
			time.Sleep(20 * time.Millisecond) // a serial port sends a byte at a time
		case <-s.ended:
			last = true
		case <-limit:
			last = true
		}
	}
}
