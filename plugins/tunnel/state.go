package tunnel

import (
	"fmt"
	"strings"
	"unicode"

	"keelson.dev/keelson/sdk"
)

const (
	// stateFile is the service's. It has "up", "connecting", "no sockets" or the last line that ssh printed.
	stateFile = runDir + "/state"
	// reportedFact reaches the fleet's monitoring, if the device reports to one.
	reportedFact = "report.tunnel"
	// quoteLimit is for what the server has a say in.
	quoteLimit = 200
)

// status is ready whatever the state. The service itself keeps trying, so the host has nothing to wait for or repair.
func (c config) status(state string) sdk.Status {
	switch state = strings.TrimSpace(state); state {
	case "up":
		return sdk.Ready().WithOutput(reportedFact, "up").
			WithOutput(sdk.OutputDetail, fmt.Sprintf("up, as %s on %s", c.Name, c.Server))
	case "connecting", "":
		return sdk.Ready().WithOutput(reportedFact, "down").WithOutput(sdk.OutputDetail, "connecting to "+c.Server)
	}
	return down("the tunnel to %s is down: %s", c.Server, c.explain(state))
}

func down(format string, args ...any) sdk.Status {
	return sdk.Ready().WithOutput(reportedFact, "down").WithOutput(sdk.OutputDetail, "down").WithWarning(format, args...)
}

func (c config) explain(state string) string {
	says := func(text string) bool { return strings.Contains(state, text) }
	switch {
	case state == "no sockets":
		return "the server does not let this device listen in the folder " + c.Name +
			"; check that folder's owner, and the server's sshd config"
	case says("Host key verification failed"):
		return "the server's key is not in host_keys; if you have replaced it, add the new one"
	case says("Permission denied ("):
		return fmt.Sprintf("the server does not accept the key of %s, whose account is %s; admit the device there",
			c.Name, account(c.Name))
	case says("not responding"):
		return "the server stopped answering"
	}
	printable := strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return -1
	}, strings.TrimPrefix(state, "ssh: "))
	return fmt.Sprintf("%.*s", quoteLimit, printable)
}
