package preflight

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
)

const (
	nobody = 65534
	// programTimeout allows for a machine that is busy compiling.
	programTimeout = 3 * time.Minute
)

// sandbox runs programs in a private folder, with no environment, and never as root.
type sandbox struct {
	dir string
	// root keeps writes inside dir, where the other user could have put a link.
	root     *os.Root
	programs map[string]string
	user     *syscall.Credential
}

func newSandbox(programs map[string]string) (*sandbox, error) {
	// Not TMPDIR, which may be closed to another user, or too long for a socket.
	dir, err := os.MkdirTemp("/tmp", "keelson-preflight-")
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	s := &sandbox{dir: dir, root: root, programs: programs}
	// Root in a user namespace may have no other user, and then has no privilege to shed.
	if os.Geteuid() == 0 && os.Chown(dir, nobody, nobody) == nil {
		s.user = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return s, nil
}

func (s *sandbox) remove() { _, _ = s.root.Close(), os.RemoveAll(s.dir) } // it is only a temporary folder

func (s *sandbox) path(name string) string { return filepath.Join(s.dir, name) }

// write returns the file's path.
func (s *sandbox) write(name string, content []byte) (string, error) {
	file := s.path(name)
	if err := s.root.WriteFile(name, content, 0o600); err != nil || s.user == nil {
		return file, err
	}
	return file, s.root.Lchown(name, nobody, nobody)
}

// emptyFolder makes a folder for the programs to read.
func (s *sandbox) emptyFolder(name string) error {
	return errors.Join(s.root.RemoveAll(name), s.root.Mkdir(name, 0o700), s.root.Chmod(name, 0o755))
}

// process is a running program.
type process struct {
	kill  context.CancelFunc
	ended chan struct{}
	// output and err may be read once it has ended.
	output bytes.Buffer
	err    error
}

func (s *sandbox) start(ctx context.Context, name string, args ...string) (*process, error) {
	// By its descriptor, since the cache may be closed to the other user.
	program, err := s.open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = program.Close() }() // it was only read
	ctx, kill := context.WithCancel(ctx)
	p := &process{kill: kill, ended: make(chan struct{})}
	cmd := exec.CommandContext(ctx, "/proc/self/fd/3", args...)
	cmd.Args[0], cmd.ExtraFiles, cmd.Dir = name, []*os.File{program}, s.dir
	cmd.Env = []string{"PATH=/nonexistent", "HOME=" + s.dir, "TMPDIR=" + s.dir, "KUBEADM_INIT_DRYRUN_DIR=" + s.dir}
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.user, Pdeathsig: syscall.SIGKILL}
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // the signal comes when the starting thread ends
		defer close(p.ended)
		started <- cmd.Start()
		p.err = cmd.Wait()
	}()
	if err := <-started; err != nil {
		kill()
		return nil, fmt.Errorf("run %s on this machine: %w", s.programs[name], err)
	}
	return p, nil
}

// open copies a program that only its owner may run.
func (s *sandbox) open(name string) (*os.File, error) {
	file := s.programs[name]
	if info, err := os.Stat(file); err == nil && info.Mode()&0o005 != 0o005 {
		content, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		if file, err = s.write(name, content); err != nil {
			return nil, err
		}
		if err := s.root.Chmod(name, 0o755); err != nil {
			return nil, err
		}
		s.programs[name] = file
	}
	return os.Open(file)
}

func (p *process) stop() {
	p.kill()
	<-p.ended
}

// run returns what a program printed, and whether it exited with 0.
func (s *sandbox) run(ctx context.Context, name string, args ...string) (output string, ok bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, programTimeout)
	defer cancel()
	p, err := s.start(ctx, name, args...)
	if err != nil {
		return "", false, err
	}
	defer p.stop()
	<-p.ended
	if p.wasKilled() {
		return "", false, fmt.Errorf("%s gave no answer: %w", name, errors.Join(p.err, ctx.Err()))
	}
	return p.output.String(), p.err == nil, nil
}

// wasKilled tells a program that has refused something from one that never got to say.
func (p *process) wasKilled() bool {
	exit, exited := errors.AsType[*exec.ExitError](p.err)
	return p.err != nil && (!exited || !exit.Exited())
}
