//go:build e2e

// Command standin plays k3s where no real one can be had. It reads the config
// by k3s's rules, keeps k3s's layout, and runs the real etcd and Kubernetes as
// its children. It has no SQLite, no add-ons, no node passwords and no token rotation.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	programsDir = "/usr/libexec/k3s-standin/"
	serverDir   = "/var/lib/rancher/k3s/server/"
	agentDir    = "/var/lib/rancher/k3s/agent/"
)

// k3s is one run. Any failure ends it, as it does the real one.
type k3s struct {
	ctx      context.Context //nolint:containedctx // the process's life
	flags    flags
	children sync.WaitGroup
}

func main() {
	runtime.LockOSThread() // children die with the thread that started them
	args := os.Args[1:]
	if filepath.Base(os.Args[0]) == "kubectl" {
		args = append([]string{"kubectl"}, args...)
	}
	switch {
	case len(args) == 0:
		log.Fatal("give server, agent or kubectl")
	case args[0] == "kubectl":
		check(syscall.Exec(programsDir+"kubectl", args, os.Environ()))
	case args[0] == "--version":
		fmt.Printf("k3s version %s+k3s1 (stand-in)\n", read(programsDir+"version"))
	case slices.Contains(args, "--help"):
		fmt.Println("--" + strings.Join(strings.Fields(agentFlags+serverFlags), "\n--"))
	default:
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		defer stop()
		(&k3s{ctx: ctx, flags: readFlags(args[0], args[1:])}).run(args[0])
	}
}

func (k *k3s) run(mode string) {
	switch {
	case k.flags.on("cluster-reset"):
		k.reset()
		return
	case mode == "server":
		k.server()
	default:
		k.agent()
	}
	k.children.Wait()
}

// start runs a program with k3s's own flags, and then those of a key such as kubelet-arg.
func (k *k3s) start(program, key string, args ...string) {
	command := exec.CommandContext(k.ctx, programsDir+program)
	for _, arg := range slices.Concat(args, k.flags[key]) {
		command.Args = append(command.Args, "--"+strings.TrimPrefix(arg, "--"))
	}
	command.Stderr, command.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(syscall.SIGTERM) }, 2*time.Second
	check(command.Start())
	k.children.Go(func() {
		switch err := command.Wait(); {
		case k.ctx.Err() != nil:
		case program == "etcd" && err == nil:
			// etcd ends well by itself only when its member is removed. k3s then runs on.
			write(tombstone, "")
		default:
			log.Fatalf("%s has exited: %v", program, err)
		}
	})
}

func (k *k3s) until(what string, try func() error) {
	for tries := 0; ; tries++ {
		check(k.ctx.Err())
		if err := try(); err == nil {
			return
		} else if tries%40 == 39 {
			log.Printf("waiting for %s: %v", what, err)
		}
		time.Sleep(250 * time.Millisecond)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func read(file string) string { return string(must(os.ReadFile(file))) }

// write syncs nothing, like k3s.
func write(file, content string) {
	check(os.MkdirAll(filepath.Dir(file), 0o700))
	check(os.WriteFile(file, []byte(content), 0o600))
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}
