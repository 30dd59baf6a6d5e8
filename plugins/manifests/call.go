package manifests

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"keelson.dev/keelson/plugins/internal/appcall"
	"keelson.dev/keelson/sdk"
)

// installForProgram answers [appcall.Install].
func (s *session) installForProgram(ctx context.Context) error {
	var asked appcall.Request
	if err := json.NewDecoder(s.Stdin).Decode(&asked); err != nil {
		return fmt.Errorf("read the request: %w", err)
	}
	i := &installation{
		apps: s.apps, host: s.host, request: request{Source: asked.URL, IfNew: true}, asked: &asked,
		say: func(string, string) {},
	}
	var answer appcall.Answer
	switch err := i.run(ctx); {
	case errors.Is(err, errNotNew):
		answer.Passed = err.Error()
	case errors.Is(err, sdk.ErrPermanent):
		answer.Refused = err.Error()
	case err != nil:
		return err
	}
	return json.NewEncoder(s.Stdout).Encode(answer)
}

// checkAsked keeps a server from passing off another signed bundle as the one that a program has chosen.
func (i *installation) checkAsked() error {
	if m := i.head.Manifest; i.asked != nil && (m.Name != i.asked.Name || m.Version != i.asked.Version) {
		return fmt.Errorf("the file contains %s %s, not %s %s", m.Name, m.Version, i.asked.Name, i.asked.Version)
	}
	return nil
}
