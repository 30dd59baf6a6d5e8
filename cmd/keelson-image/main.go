// Command keelson-image builds a device image and boots it in the lab.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"keelson.dev/keelson/image/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := cli.Main(ctx, os.Args)
	stop()
	os.Exit(code)
}
