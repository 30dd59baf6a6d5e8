package control

import "keelson.dev/keelson/sdk"

// The calls that concern other nodes.
const (
	// Overrule takes the name of an absent node.
	Overrule Call[string, None] = "overrule"
	// Disrupt drains or reboots, and answers with each step.
	Disrupt   Stream[sdk.Outage, string] = "disrupt"
	AskOutage Call[sdk.Outage, None]     = "ask-outage"
	Uncordon  Call[None, None]           = "uncordon"
)

// Rebooting is the last step of a reboot, after which the host may go at any moment.
const Rebooting = "rebooting"
