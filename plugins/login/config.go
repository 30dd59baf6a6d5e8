package login

import (
	"fmt"
	"math"
	"strings"
	"unicode"

	"keelson.dev/keelson/sdk"
)

type config struct {
	Keys        []string `toml:"keys" local:"true" doc:"Public keys that may log in as root, each as the line in its .pub file."`
	Authorities []string `toml:"authorities" local:"true" doc:"Public keys of SSH certificate authorities whose user certificates may log in as root."`
	Principals  []string `toml:"principals" local:"true" doc:"A certificate must name one of these."`
	Revoked     revoked  `toml:"revoked" local:"true" doc:"What may not log in, whatever else admits it."`
	Port        int      `toml:"port" local:"true" doc:"The TCP port."`
}

type revoked struct {
	Keys    []string `toml:"keys" doc:"Public keys, with every certificate for them or signed by them."`
	IDs     []string `toml:"ids" doc:"Certificates, by the identity given to ssh-keygen -I."`
	Serials []int64  `toml:"serials" doc:"Certificates, by the serial number given to ssh-keygen -z."`
}

func (c config) Validate() error {
	_, problems := c.parse()
	if c.Port < 1 || c.Port > math.MaxUint16 {
		problems.Add("port", "must be from 1 to 65535")
	}
	if len(c.Authorities) > 0 && len(c.Principals) == 0 {
		problems.Add("principals", `is empty, so no certificate could log in: name one, such as "root"`)
	}
	return problems.Err()
}

// access is for a config that is valid.
func (c config) access() access {
	a, _ := c.parse()
	return a
}

func (c config) parse() (a access, problems sdk.Problems) {
	a.keys = parseEach(&problems, "keys", c.Keys, admittedKey)
	a.authorities = parseEach(&problems, "authorities", c.Authorities, admittedKey)
	a.principals = parseEach(&problems, "principals", c.Principals, principal)
	a.revocations = append(a.revocations, parseEach(&problems, "revoked.keys", c.Revoked.Keys, revokedKey)...)
	a.revocations = append(a.revocations, parseEach(&problems, "revoked.ids", c.Revoked.IDs, revokedID)...)
	a.revocations = append(a.revocations, parseEach(&problems, "revoked.serials", c.Revoked.Serials, revokedSerial)...)
	return a, problems
}

// mistake is phrased to follow the key in the config. It never quotes a value, which may be a private key.
type mistake string

func parseEach[T any](problems *sdk.Problems, key string, values []T, parse func(T) (string, mistake)) []string {
	lines := make([]string, len(values))
	for i, value := range values {
		var wrong mistake
		if lines[i], wrong = parse(value); wrong != "" {
			problems.Add(fmt.Sprint(key, ".", i), "%s", wrong)
		}
	}
	return lines
}

// isSyntax is true of what OpenSSH would read as the end of a line, or the start of a comment.
func isSyntax(r rune) bool { return unicode.IsControl(r) || r == '#' }

func principal(text string) (string, mistake) {
	text = strings.TrimSpace(text)
	separates := func(r rune) bool { return isSyntax(r) || unicode.IsSpace(r) || r == ',' }
	if text == "" || strings.ContainsFunc(text, separates) {
		return "", `must be one name with no space, comma or "#", such as "field-service"`
	}
	return text, ""
}

func revokedID(text string) (string, mistake) {
	if text == "" || text != strings.TrimSpace(text) || strings.ContainsFunc(text, isSyntax) {
		return "", `must be one line with no "#" and no space at either end: revoke such a certificate by its key`
	}
	return "id: " + text, ""
}

func revokedSerial(serial int64) (string, mistake) {
	if serial < 1 {
		return "", "must be 1 or more: a certificate with the serial number 0 has none, so revoke its ID or key"
	}
	return fmt.Sprint("serial: ", serial), ""
}
