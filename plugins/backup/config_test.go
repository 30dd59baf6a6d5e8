package backup

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
)

const (
	hostKey  = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
	hostKeys = "\nsftp.host_keys = ['" + hostKey + "']"
)

func TestTables(t *testing.T) {
	device := plugintest.New(t, New())
	for config, want := range map[string]string{
		"": "<nil>",
		"repository = 's3:s3.example.com/bucket/{name}/'":         "<nil>",
		"repository = ' disk:MY BACKUP '":                         "<nil>",
		"repository = 'sftp:u@nas:backups'" + hostKeys:            "<nil>",
		"repository = 'sftp://u@[fd00::1]:22//srv/b'" + hostKeys:  "<nil>",
		"sftp.host_keys = ['nas " + hostKey + " root@nas']":       "<nil>",
		"longhorn = 'nfs://nas:/srv/longhorn'":                    "<nil>",
		"repository = 's3://bucket/folder'":                       "repository: must name the server and the bucket",
		"repository = 's3:https://id:hunter2@s3.example.com/b'":   "repository: must not contain a key",
		"repository = 'sftp://u:hunter2@nas//b'" + hostKeys:       "repository: must not contain a password",
		"repository = 'sftp:u@nas:2222:/b'" + hostKeys:            "repository: seems to name a port",
		"repository = 'sftp:u@-oProxyCommand=x:b'" + hostKeys:     "repository: must be",
		"repository = 'sftp:u@nas:~/b'" + hostKeys:                `repository: must not contain "~"`,
		"repository = 'disk:B/{mac}'":                             "repository: must be one line, with no other placeholder",
		"repository = 'backups'":                                  "repository: must begin with",
		"repository = 'sftp:u@nas:b'":                             "sftp.host_keys: must name the server's key",
		"sftp.host_keys = ['SHA256:abc root@nas']":                "sftp.host_keys.0: must be one whole public key",
		"sftp.private_key = 'hunter2'":                            "sftp.private_key: must be the private half",
		"password = 'hunter2'\npassword_file = '/var/password'":   "password_file: cannot be given beside password",
		"password = \"hunter2\\nRESTIC_PASSWORD_COMMAND=reboot\"": "password: must be one line",
		"folders = ['/var/lib']":                                  "folders.0: /var/lib is shared with others",
		"folders = ['data']":                                      `folders.0: "data" is not a plain absolute path`,
		"keep = 0":                                                "keep: must be at least 1",
		"every = '0s'":                                            "every: must be at least",
		"every = '48h'\nwarn_after = '24h'":                       "warn_after: must be longer than every",
		"longhorn = 'sftp:u@nas:b'":                               "longhorn: must be",
	} {
		_, err := device.TryDescribe(config)
		if got := fmt.Sprint(err); !strings.HasPrefix(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %q, want %q", config, got, want)
		}
	}
	device.Describe("")
	wantText(t, device.Check(sdk.Backup).Warnings, "nothing is backed up")
	wantText(t, device.TryRun("", "backup", "list", "--take-over").Err, "usage: keelson backup")
}

func TestAPasswordsFileAsEditorsSaveIt(t *testing.T) {
	device, s := plugintest.New(t, New()), config{PasswordFile: "/password"}.password()
	_, err := s.read(device.Host())
	wantText(t, err, "/password (plugins.backup.password_file): no such file")
	for content, want := range map[string]string{
		"pä ss":                "pä ss <nil>",
		"\ufeffpä ss \r\n\r\n": "pä ss <nil>",
		"\xff\xfep\x00\xe4\x00 \x00s\x00s\x00\r\x00\n\x00": "pä ss <nil>",
		"p\xe4 ss": "the text is not UTF-8",
		"pä\nss":   "must be one line",
		"\n":       "must be one line",
	} {
		device.WriteFile("/password", content)
		must(t, os.Chmod(device.Path("/password"), 0o600))
		text, err := s.read(device.Host())
		wantText(t, fmt.Sprintf("%s %v", text, err), want)
	}
	device.WriteFile("/password", "pä ss")
	_, err = s.read(device.Host())
	wantText(t, err, "give it the mode 0600")
}
