// Command keelson is the host, and the operator's way to ask it questions.
package main

import (
	"os"

	"keelson.dev/keelson/host/operator/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
