package login

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/fileset"
)

const (
	keysFile        = runDir + "/authorized_keys"
	authoritiesFile = runDir + "/authorities"
	principalsFile  = runDir + "/principals"
	// revocationList is what ssh-keygen made of revocationsFile.
	revocationsFile = runDir + "/revocations"
	revocationList  = runDir + "/revocations.krl"
)

// access says who may log in, as the lines of OpenSSH's files.
type access struct{ keys, authorities, principals, revocations []string }

func (a access) admitsNobody() bool { return len(a.keys)+len(a.authorities) == 0 }

func (a access) files() []fileset.File {
	return []fileset.File{
		{Path: revocationsFile, Content: joinLines(a.revocations)},
		{Path: principalsFile, Content: joinLines(a.principals)},
		{Path: authoritiesFile, Content: joinLines(a.authorities)},
		{Path: keysFile, Content: joinLines(a.keys)},
	}
}

func joinLines(lines []string) (text []byte) {
	for _, line := range lines {
		text = append(text, line+"\n"...)
	}
	return text
}

// withdrawsAny says whether the files on the device admit someone whom this access does not.
func (a access) withdrawsAny(host *sdk.Host) bool {
	inForce := func(file string) []string {
		text, _ := os.ReadFile(host.Path(file)) // a missing file admits nobody
		return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	}
	authorities := inForce(authoritiesFile)
	return !containsAll(a.keys, inForce(keysFile)) || !containsAll(a.authorities, authorities) ||
		(len(authorities) > 0 && !containsAll(a.principals, inForce(principalsFile))) ||
		!containsAll(inForce(revocationsFile), a.revocations)
}

func containsAll(all, some []string) bool {
	return !slices.ContainsFunc(some, func(line string) bool { return !slices.Contains(all, line) })
}

// write makes the list first, so that revocationsFile never says more than the list does.
func (a access) write(ctx context.Context, host *sdk.Host) error {
	revocations := joinLines(a.revocations)
	madeOf, sourceErr := os.ReadFile(host.Path(revocationsFile))
	if _, err := os.Stat(host.Path(revocationList)); err != nil || sourceErr != nil || !bytes.Equal(madeOf, revocations) {
		if err := writeRevocationList(ctx, host, revocations); err != nil {
			return fmt.Errorf("make the list of revoked keys: %w", err)
		}
	}
	return fileset.Write(host, a.files())
}

func writeRevocationList(ctx context.Context, host *sdk.Host, revocations []byte) (err error) {
	var list []byte
	if len(revocations) > 0 {
		// With the authority "none", an ID or a serial number counts under every authority.
		list, err = host.Programs.Query(ctx, sdk.Program{
			Name: "ssh-keygen", Args: []string{"-q", "-k", "-s", "none", "-f", "/dev/stdout", "-"}, Input: revocations,
		})
	}
	if err != nil {
		return err
	}
	return host.WriteFile(revocationList, list, 0o600)
}
