package components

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
func (d driver) whyServicesEnded(ctx context.Context) string {
	for _, service := range d.node.Services {
		status, err := d.Services.Status(ctx, service)
		// The log of one that was stopped, or never started, explains nothing.
		if err != nil || status.Running || status.State == "inactive" || status.State == "stopped" {
			continue
		}
		if lines := logs.LastLine(ctx, d.Root, service); lines != "" {
			lines = logs.Scrubber(d.view.Config.Secrets(d.view.Schemas()))(lines)
			return fmt.Sprintf("; the log of %s ends with: %.400s%s", service, lines, d.settingsNamedIn(lines))
		}
	}
	return ""
}

// settingsNamedIn says where the plugin's table sets what a program complains of.
func (d driver) settingsNamedIn(complaint string) (places string) {
	words := strings.FieldsFunc(complaint, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-'
	})
	for _, value := range d.view.Config.Values(d.view.Schemas()) {
		name := value.Key[strings.LastIndexByte(value.Key, '.')+1:]
		named := slices.ContainsFunc(words, func(word string) bool {
			return strings.EqualFold(strings.TrimLeft(word, "-"), name)
		})
		if named && value.Source != config.DefaultSource &&
			strings.HasPrefix(value.Key, "plugins."+d.node.Plugin+".") {
			places += fmt.Sprintf("; %s is set at %s", value.Key, value.Source)
		}
	}
	return places
}
