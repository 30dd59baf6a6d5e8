// Probe is the lab's test workload.
//
//	probe lookup NAME   print NAME's addresses, retrying until there is an answer
//	probe once NAME     the same without retrying
//	probe watch NAME    lookup, then sleep
//	probe sleep         wait to be stopped
//	probe serve WORD    send WORD to whoever connects to TCP port 8080
//	probe knock HOST    connect to that port again and again, and print each new word
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

const (
	// A query sent before the Service is routed gets no reply at all, so a
	// short attempt is what notices promptly that it works.
	attemptLimit = 200 * time.Millisecond
	retryDelay   = 50 * time.Millisecond
	onceLimit    = 3 * time.Second

	wordPort = "8080"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := probe(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "probe:", err)
		os.Exit(1)
	}
}

func probe(ctx context.Context, args []string) error {
	switch {
	case len(args) == 2 && args[0] == "lookup":
		return lookupUntilAnswered(ctx, args[1])
	case len(args) == 2 && args[0] == "once":
		return lookup(ctx, args[1], onceLimit)
	case len(args) == 2 && args[0] == "watch":
		err := lookupUntilAnswered(ctx, args[1])
		<-ctx.Done()
		return err
	case len(args) == 2 && args[0] == "serve":
		return serve(ctx, args[1])
	case len(args) == 2 && args[0] == "knock":
		knock(ctx, args[1])
		return nil
	case len(args) == 1 && args[0] == "sleep":
		<-ctx.Done()
		return nil
	}
	return errors.New("usage: probe lookup|once|watch NAME, probe serve WORD, probe knock HOST, or probe sleep")
}

func lookupUntilAnswered(ctx context.Context, name string) error {
	for {
		if err := lookup(ctx, name, attemptLimit); err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(retryDelay)
	}
}

func lookup(ctx context.Context, name string, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	addresses, err := new(net.Resolver).LookupHost(ctx, name)
	if err != nil {
		return err
	}
	fmt.Println(name, "is", strings.Join(addresses, " "))
	return nil
}

func serve(ctx context.Context, word string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", ":"+wordPort)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for {
		conn, err := listener.Accept()
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		_, _ = io.WriteString(conn, word) // the caller may have given up
		_ = conn.Close()
	}
}

func knock(ctx context.Context, host string) {
	for heard := map[string]bool{"": true}; ctx.Err() == nil; time.Sleep(attemptLimit) {
		conn, err := (&net.Dialer{Timeout: attemptLimit}).DialContext(ctx, "tcp", net.JoinHostPort(host, wordPort))
		if err != nil {
			continue
		}
		_ = conn.SetDeadline(time.Now().Add(onceLimit))
		word, _ := io.ReadAll(conn) // silence is no word
		_ = conn.Close()
		if !heard[string(word)] {
			heard[string(word)] = true
			fmt.Println(string(word))
		}
	}
}
