package backup

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"time"

	"keelson.dev/keelson/plugins/internal/sshclient"
	"keelson.dev/keelson/sdk"
)

type config struct {
	Repository   string        `toml:"repository" local:"true" doc:"This node's own repository: \"s3:https://HOST/BUCKET/FOLDER\", \"sftp:USER@HOST:FOLDER\", \"sftp://USER@HOST:PORT//FOLDER\", \"disk:LABEL/FOLDER\", or a folder on a filesystem that you mount. {name} stands for node.name."`
	Password     string        `toml:"password" secret:"true" local:"true" doc:"The password that encrypts the repository. Nothing can be restored without it."`
	PasswordFile string        `toml:"password_file" local:"true" doc:"A file of mode 0600 on the device that contains the password."`
	Every        time.Duration `toml:"every" doc:"The time between backups."`
	Keep         int           `toml:"keep" doc:"How many backups to keep."`
	WarnAfter    time.Duration `toml:"warn_after" local:"true" doc:"The age of the last backup at which the status warns. With 0s, it is twice the time between backups."`
	Folders      []string      `toml:"folders" local:"true" doc:"Folders to back up besides the local volumes, such as those that pods mount with hostPath. They may be patterns."`
	Pause        time.Duration `toml:"pause" local:"true" doc:"The longest that a pod which writes during a backup is paused, so that its volumes are copied as of one moment. With 0s, none is."`
	Metered      bool          `toml:"metered" local:"true" doc:"Back up and restore over a metered link too."`
	Restore      bool          `toml:"restore" local:"true" doc:"Whether a blank device restores the newest backup. It then waits until the repository answers."`
	Silence      time.Duration `toml:"silence" local:"true" doc:"How long the device that made the backups must be silent before a blank one replaces it. Once it has been heard, it is ten times as long."`
	S3           s3Config      `toml:"s3" local:"true" doc:"Access to an S3 server."`
	SFTP         sftpConfig    `toml:"sftp" local:"true" doc:"Access to an SFTP server."`
	Longhorn     string        `toml:"longhorn" doc:"Where Longhorn puts the backups of the whole cluster's volumes: \"s3:https://HOST/BUCKET/FOLDER\" or \"nfs://HOST:/FOLDER\". Only those of encrypted volumes are encrypted."`
}

type s3Config struct {
	AccessKeyID         string `toml:"access_key_id" secret:"true" doc:"The ID of the access key."`
	SecretAccessKey     string `toml:"secret_access_key" secret:"true" doc:"The secret of the access key."`
	SecretAccessKeyFile string `toml:"secret_access_key_file" doc:"A file of mode 0600 on the device that contains that secret."`
	Region              string `toml:"region" doc:"The bucket's region, if the server needs to be told."`
	CA                  string `toml:"ca" doc:"The certificate of the server's CA, as PEM, if it is not a public one."`
}

type sftpConfig struct {
	HostKeys       []string `toml:"host_keys" doc:"The server's public keys, as in its ssh_host_*_key.pub or from ssh-keyscan. No other server is trusted."`
	PrivateKey     string   `toml:"private_key" secret:"true" doc:"The SSH key to log in with, which has no passphrase."`
	PrivateKeyFile string   `toml:"private_key_file" doc:"A file of mode 0600 on the device that contains that key."`
}

// defaults keep a week's worth. The pause is shorter than the 30 s in which a liveness probe gives up by default.
func defaults() config {
	return config{Every: 6 * time.Hour, Keep: 28, Pause: 10 * time.Second, Restore: true, Silence: time.Minute}
}

func (c config) tooOld() time.Duration { return cmp.Or(c.WarnAfter, 2*c.Every) }

// Validate asks for no secret, since a board is checked without its devices' drop-ins.
func (c config) Validate() error {
	var problems sdk.Problems
	c.validateSchedule(&problems)
	c.validateAccess(&problems)
	for i, folder := range c.Folders {
		if err := (sdk.BackupData{Paths: []string{path.Clean(folder)}}).Validate(); err != nil {
			problems.Add(fmt.Sprint("folders.", i), "%v", err)
		}
	}
	if _, err := parseLonghornTarget(c.Longhorn, c.S3.Region); c.Longhorn != "" && err != nil {
		problems.Add("longhorn", "%v", err)
	}
	return problems.Err()
}

func (c config) validateSchedule(problems *sdk.Problems) {
	if c.Every < time.Second {
		problems.Add("every", `must be at least "1s"; for no backups, leave repository out`)
	}
	if c.Keep < 1 {
		problems.Add("keep", "must be at least 1")
	}
	if c.WarnAfter != 0 && c.WarnAfter <= c.Every {
		problems.Add("warn_after", "must be longer than every, which is %s", c.Every)
	}
	if c.Pause < 0 {
		problems.Add("pause", `must not be negative; "0s" pauses no pod`)
	}
	if c.Silence < 0 {
		problems.Add("silence", "must not be negative")
	}
}

func (c config) validateAccess(problems *sdk.Problems) {
	at, err := parseLocation(c.Repository)
	if c.Repository != "" && err != nil {
		problems.Add("repository", "%v", err)
	}
	for _, s := range []secret{c.password(), c.S3.keyID(), c.S3.secretKey(), c.SFTP.privateKey()} {
		s.validate(problems)
	}
	if at.kind == onSFTP && len(c.SFTP.HostKeys) == 0 {
		problems.Add("sftp.host_keys", "must name the server's key: copy its /etc/ssh/ssh_host_ed25519_key.pub")
	}
	for i, line := range c.SFTP.HostKeys {
		if _, err := sshclient.ParseHostKey(line); err != nil {
			problems.Add(fmt.Sprint("sftp.host_keys.", i), "%v", err)
		}
	}
	if c.S3.CA != "" && !hasPEM(c.S3.CA, "CERTIFICATE") {
		problems.Add("s3.ca", `must be the certificate itself, from "-----BEGIN CERTIFICATE-----" to its end`)
	}
	if !regexp.MustCompile(`^[\w-]*$`).MatchString(c.S3.Region) {
		problems.Add("s3.region", `must be a name such as "eu-central-1"`)
	}
}
