package sdk

import (
	"context"
	"encoding/json"
)

// Plugin is what a plugin's process serves. [Definition] implements it from a
// config struct and one function.
type Plugin interface {
	// Info is asked before the plugin has any config.
	Info() (Info, error)
	// Describe turns the config into components. It may depend only on the
	// Setup and on files under its Root, and changes nothing, because it also
	// runs on workstations. Mistakes in the config are returned as [Problems].
	Describe(ctx context.Context, setup *Setup) ([]Component, error)
}

// Info introduces a plugin.
type Info struct {
	// Name is the plugin's file name and the name of its table, [plugins.NAME].
	Name string
	// Version is what "keelson plugins" shows.
	Version string
	// Summary is one line on what the plugin does.
	Summary string
	// Schema is the JSON Schema of the plugin's table, if it has one.
	Schema json.RawMessage
	// Stateless says that the plugin keeps nothing in its process between calls: no
	// variable that a later call reads, and no goroutine, listener or child. The host
	// then ends the process while it is unused. For the next call it starts another,
	// and repeats Describe, but not Apply.
	Stateless bool
}
