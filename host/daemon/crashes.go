package daemon

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/operator/logs"
)

// whyServicesEnded quotes the log of a service that has crashed, to follow a message.
func (c component) whyServicesEnded(ctx context.Context) string {
	for _, service := range c.node.Services {
		status, err := c.daemon.Init.Status(ctx, service)
		// The log of one that was stopped, or never started, explains nothing.
		if err != nil || status.Running || status.State == "inactive" || status.State == "stopped" {
			continue
		}
		if words := logs.LastWords(ctx, c.daemon.Root, service); words != "" {
			words = logs.Scrubber(c.view.Config.Secrets(c.view.Schemas()))(words)
			return fmt.Sprintf("; the log of %s ends with: %.400s%s", service, words, c.settingsNamedIn(words))
		}
	}
	return ""
}

// settingsNamedIn says where the plugin's table sets what a program complains of.
func (c component) settingsNamedIn(complaint string) (places string) {
	words := strings.FieldsFunc(complaint, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-'
	})
	for _, value := range c.view.Config.Values(c.view.Schemas()) {
		name := value.Key[strings.LastIndexByte(value.Key, '.')+1:]
		named := slices.ContainsFunc(words, func(word string) bool {
			return strings.EqualFold(strings.TrimLeft(word, "-"), name)
		})
		if named && value.Source != config.DefaultSource &&
			strings.HasPrefix(value.Key, "plugins."+c.node.Plugin+".") {
			places += fmt.Sprintf("; %s is set at %s", value.Key, value.Source)
		}
	}
	return places
}
