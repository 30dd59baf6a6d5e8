package report

import (
	"crypto/x509"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/fleetreport"
)

// The alert rules and the dashboard count on heartbeats that are no rarer than the default.
const minEvery, maxEvery = 5 * time.Second, fleetreport.DefaultEvery

type config struct {
	URL      string        `toml:"url" local:"true" doc:"Where to push by Prometheus remote write, such as \"https://monitor.example.com/api/v1/write\"."`
	LogURL   string        `toml:"log_url" local:"true" doc:"Where to push the host's log, in the JSON of Loki's push API, such as \"https://monitor.example.com/insert/loki/api/v1/push\". By default it is not sent."`
	CA       string        `toml:"ca" local:"true" doc:"The certificate of the servers' CA, as PEM, if it is not a public one."`
	Every    time.Duration `toml:"every" local:"true" doc:"The time between heartbeats. Traffic grows as it shrinks. A change is reported without waiting for one."`
	Site     string        `toml:"site" local:"true" provision:"site" doc:"The name of this device's site. By default it is the device's name."`
	Device   string        `toml:"device" local:"true" doc:"The name of this device, which must be unique in its site. By default it is the username, or else the node's name."`
	Username string        `toml:"username" local:"true" provision:"device" doc:"This device's user for HTTP basic authentication."`
	Password string        `toml:"password" secret:"true" local:"true" provision:"password" doc:"That user's password."`
}

func defaults() config { return config{Every: fleetreport.DefaultEvery} }

var httpURL = regexp.MustCompile(`(?i)^\s*http://`)

// Validate asks for no password, since a board is checked without its devices' drop-ins.
func (c config) Validate() error {
	var problems sdk.Problems
	validateURL(&problems, "url", c.URL, "/api/v1/write")
	validateURL(&problems, "log_url", c.LogURL, "/insert/loki/api/v1/push")
	if c.URL == "" && c.LogURL != "" {
		problems.Add("log_url", "needs url too, since the log goes with each report")
	}
	if c.CA != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(c.ca())) {
		problems.Add("ca", `must be a certificate, from "-----BEGIN CERTIFICATE-----" to its end, and not a file's name`)
	}
	if c.Every < minEvery || c.Every > maxEvery {
		problems.Add("every", `must be from "5s" to "20m"`)
	}
	for _, named := range [][2]string{{"site", c.Site}, {"device", c.Device}, {"username", c.Username}} {
		if text := strings.TrimSpace(named[1]); text != fleetreport.Plain(text, maxValue) {
			problems.Add(named[0], "must be one line of at most %d bytes, without tabs or invisible characters", maxValue)
		}
	}
	c.validateCredential(&problems)
	return problems.Err()
}

func (c config) validateCredential(problems *sdk.Problems) {
	switch {
	case strings.Contains(c.Username, ":"):
		problems.Add("username", "cannot contain a colon")
	case c.Password == "":
	case strings.TrimSpace(c.Username) == "":
		problems.Add("password", "needs a username")
	case strings.ContainsFunc(strings.TrimSpace(c.Password), unicode.IsControl):
		problems.Add("password", "must be one line")
	case httpURL.MatchString(c.URL) || httpURL.MatchString(c.LogURL):
		problems.Add("password", "would be sent in the clear: use https:// in url and log_url, with ca if need be")
	}
}

func validateURL(problems *sdk.Problems, key, text, usualPath string) {
	address, err := url.Parse(strings.TrimSpace(text))
	switch {
	case text == "":
	case err != nil || address.Hostname() == "" || (address.Scheme != "https" && address.Scheme != "http"):
		problems.Add(key, `must be a URL, such as "https://monitor.example.com%s"`, usualPath)
	case address.User != nil:
		problems.Add(key, "cannot contain a user or a password: give each device its own, as username and password")
	case strings.Trim(address.Path, "/") == "":
		problems.Add(key, "needs the path that takes pushes, such as %s", usualPath)
	}
}

// ca undoes the indentation that pasting into a TOML file gives to PEM.
func (c config) ca() string { return regexp.MustCompile(`(?m)^[ \t]+`).ReplaceAllString(c.CA, "") }

func (c config) endpoint(address string) fleetreport.Endpoint {
	return fleetreport.Endpoint{
		URL: strings.TrimSpace(address), CA: c.ca(),
		Username: strings.TrimSpace(c.Username), Password: strings.TrimSpace(c.Password),
	}
}
