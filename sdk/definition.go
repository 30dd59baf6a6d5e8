package sdk

import (
	"context"
	"errors"
	"fmt"

	"keelson.dev/keelson/sdk/private/release"
	"keelson.dev/keelson/sdk/private/settings"
)

// Definition is a [Plugin] made of a config struct and one function.
//
// C is the plugin's table. A field's tag `toml:"NAME"` names its key, `doc:"…"`
// describes it, and `secret:"true"` keeps its value out of all messages; package
// [settings] lists the other tags, and the types. If C has a method
// "Validate() error", it is called once the table has decoded, and should return [Problems].
type Definition[C any] struct {
	// Name is the plugin's file name and the name of its table, [plugins.NAME].
	Name string
	// Version is the plugin's own. Empty means that of the SDK, as for Keelson's plugins.
	Version string
	// Summary is one line on what the plugin does.
	Summary string
	// Stateless lets the plugin leave memory between calls: see [Info].
	Stateless bool
	// Defaults has the value of every key that the table leaves out.
	Defaults C
	// Components does the work of [Plugin.Describe], and may keep config.
	Components func(setup *Setup, config C) ([]Component, error)
}

// Info introduces the plugin, with a JSON Schema made from C.
func (d Definition[C]) Info() (Info, error) {
	schema, err := settings.Schema(d.Defaults)
	if err != nil {
		return Info{}, fmt.Errorf("describe the config of plugin %s: %w", d.Name, err)
	}
	info := Info{Name: d.Name, Version: d.Version, Summary: d.Summary, Schema: schema, Stateless: d.Stateless}
	if info.Version == "" {
		info.Version = release.Version()
	}
	return info, nil
}

// Describe decodes and validates the plugin's table and hands it to Components.
func (d Definition[C]) Describe(_ context.Context, setup *Setup) ([]Component, error) {
	if d.Components == nil {
		return nil, fmt.Errorf("the definition of plugin %s has no Components function", d.Name)
	}
	config, err := DecodeConfig(setup.Config, d.Defaults)
	if err != nil {
		return nil, err
	}
	components, err := d.Components(setup, config)
	return components, withoutSecrets(err, config)
}

// DecodeConfig decodes a JSON object strictly over a copy of defaults, and then
// calls C's Validate method, if it has one. Mistakes are returned as [Problems].
func DecodeConfig[C any](table []byte, defaults C) (C, error) {
	config, mistakes := settings.Decode(table, defaults)
	var problems Problems
	for _, mistake := range mistakes {
		problems = append(problems, Problem(mistake))
	}
	if len(problems) > 0 {
		return config, problems
	}
	err := validate(&config)
	if err != nil && !errors.As(err, &problems) {
		err = Problems{{Message: err.Error()}}
	}
	return config, withoutSecrets(err, config)
}

func validate[C any](config *C) error {
	for _, receiver := range []any{config, *config} {
		if validator, ok := receiver.(interface{ Validate() error }); ok {
			return validator.Validate()
		}
	}
	return nil
}

// withoutSecrets guards against a plugin's own messages quoting a secret.
func withoutSecrets[C any](err error, config C) error {
	if err == nil {
		return nil
	}
	if problems, ok := errors.AsType[Problems](err); ok {
		var redacted Problems
		for _, problem := range problems {
			redacted = append(redacted, Problem{Path: problem.Path, Message: settings.Redact(problem.Message, config)})
		}
		return redacted.Err()
	}
	if redacted := settings.Redact(err.Error(), config); redacted != err.Error() {
		return errors.New(redacted)
	}
	return err
}
