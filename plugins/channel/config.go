package channel

import (
	"crypto/x509"
	"fmt"
	"path"
	"strings"
	"time"
	_ "time/tzdata" // a board's own root may have no time zones

	"keelson.dev/keelson/plugins/internal/maintenance"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/channel"
	"keelson.dev/keelson/sdk/private/textfile"
)

type config struct {
	URL        string            `toml:"url" local:"true" doc:"Where keelson-image publish has put the channel: \"https://HOST/PATH\", \"s3:https://HOST/BUCKET/PREFIX\", \"oci://HOST/REPOSITORY\", or a folder on a filesystem that you mount."`
	Name       string            `toml:"name" doc:"The name of the channel."`
	Site       string            `toml:"site" provision:"site" doc:"The site's name, which decides at what percentage of a rollout its turn comes. By default the name of its first control plane."`
	Labels     map[string]string `toml:"labels" provision:"site-wide" doc:"The site's labels, by which a rollout can choose it."`
	Every      time.Duration     `toml:"every" local:"true" doc:"The time between polls, and so the longest that a halt takes to arrive."`
	Window     *window           `toml:"window" provision:"site-wide" doc:"The maintenance window, in which apps are installed and nodes are rebooted. Without one, that is at any time."`
	AllowStop  bool              `toml:"allow_stop" doc:"Lets an upgrade stop workloads that cannot move to another node."`
	Metered    bool              `toml:"metered" doc:"Download releases and large bundles over a metered link too."`
	StickLabel string            `toml:"stick_label" doc:"The label of a USB stick that has a copy of the channel's folder. Without it, no stick is read."`
	Username   string            `toml:"username" local:"true" doc:"The user for a private server, or the ID of a bucket's access key."`
	Password   string            `toml:"password" secret:"true" local:"true" doc:"The user's password, or the secret of the access key."`
	CA         string            `toml:"ca" local:"true" doc:"The certificate of the server's CA, as PEM, if it is not a public one."`
}

type window struct {
	Start    string   `toml:"start" doc:"When the window opens, such as \"22:00\"."`
	End      string   `toml:"end" doc:"When it closes. A time that is not after start is on the next day."`
	Days     []string `toml:"days" enum:"Mon,Tue,Wed,Thu,Fri,Sat,Sun" doc:"The days on which it opens. By default every day."`
	TimeZone string   `toml:"time_zone" doc:"The time zone of start and end, such as \"Europe/Berlin\". By default UTC."`
}

func defaults() config { return config{Name: channel.DefaultName, Every: 15 * time.Minute} }

func (c config) isSet() bool { return c.URL != "" || c.StickLabel != "" }

// location is for a config that is valid, and has a URL.
func (c config) location() channel.Location {
	at, _ := channel.ParseLocation(c.URL)
	return at
}

// maintenance returns nil if there is no window.
func (c config) maintenance() *maintenance.Window {
	if c.Window == nil {
		return nil
	}
	w := c.Window
	return &maintenance.Window{Start: timeOfDay(w.Start), End: timeOfDay(w.End), Days: w.Days, TimeZone: w.TimeZone}
}

// timeOfDay writes a time as an OSUpgrade must have it, or is empty. A spreadsheet adds seconds, and AM or PM.
func timeOfDay(text string) string {
	text = strings.ToUpper(strings.Join(strings.Fields(text), " ")) // some put a no-break space before AM
	text = strings.NewReplacer("A.M.", "AM", "P.M.", "PM").Replace(text)
	for _, layout := range []string{"15:04", "15:04:05", "3:04 PM", "3:04:05 PM", "3:04PM", "3:04:05PM"} {
		if clock, err := time.Parse(layout, text); err == nil {
			return clock.Format(maintenance.ClockLayout)
		}
	}
	return ""
}

// Validate asks for no secret, since a board is checked without its devices' drop-ins.
func (c config) Validate() error {
	var problems sdk.Problems
	if err := channel.CheckName(c.Name); err != nil {
		problems.Add("name", "%v", err)
	}
	if c.Every < time.Second {
		problems.Add("every", `must be at least "1s"`)
	}
	if c.Site != strings.TrimSpace(c.Site) {
		problems.Add("site", "must not begin or end with a space")
	}
	if _, has := c.Labels[channel.SiteLabel]; has {
		problems.Add("labels.site", "is always the site's name; set plugins.channel.site instead")
	}
	if c.Window != nil {
		c.Window.validate(&problems)
	}
	c.validateAccess(&problems)
	return problems.Err()
}

func (w window) validate(problems *sdk.Problems) {
	for _, setting := range [][2]string{{"start", w.Start}, {"end", w.End}} {
		if timeOfDay(setting[1]) == "" {
			problems.Add(fmt.Sprint("window.", setting[0]), `must be a time from "00:00" to "23:59"`)
		}
	}
	if zone, err := time.LoadLocation(w.TimeZone); err != nil || zone == time.Local {
		problems.Add("window.time_zone", `must be a name such as "Europe/Berlin"`)
	}
	if w.Days != nil && len(w.Days) == 0 {
		problems.Add("window.days", "must name a day; for every day, leave it out")
	}
}

func (c config) validateAccess(problems *sdk.Problems) {
	at, err := channel.ParseLocation(c.URL)
	sendsPassword := c.Password != "" && (at.Kind == channel.Web || at.Kind == channel.Registry)
	switch {
	case c.URL == "":
	case err != nil:
		problems.Add("url", "%v", err)
	case at.Kind == channel.Folder && !path.IsAbs(at.Path):
		problems.Add("url", "must begin with https://, s3: or oci:, or be the absolute path of a folder")
	case sendsPassword && at.Scheme != "https":
		problems.Add("url", "must use https, or anyone on the way could read the password")
	}
	if c.Password != "" && strings.TrimSpace(c.Username) == "" {
		problems.Add("password", "needs a username, which for a bucket is the ID of the access key")
	}
	if c.CA != "" && c.authorities() == nil {
		problems.Add("ca", `must be the certificate itself, from "-----BEGIN CERTIFICATE-----" to its end`)
	}
}

// authorities returns nil for the device's own.
func (c config) authorities() *x509.CertPool {
	if pool := x509.NewCertPool(); pool.AppendCertsFromPEM([]byte(textfile.Unindent(c.CA))) {
		return pool
	}
	return nil
}
