package backup

import (
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/sshclient"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/textfile"
)

// secretLimit is more than the largest SSH key.
const secretLimit = 64 << 10

// secret is given in a drop-in under its key, or in a file that KEY_file names.
type secret struct {
	key, text, file string
	// pemType is the end of its PEM block's type. Without one, it is a single line.
	pemType string
}

func (c config) password() secret {
	return secret{key: "password", text: c.Password, file: c.PasswordFile}
}

func (c s3Config) keyID() secret { return secret{key: "s3.access_key_id", text: c.AccessKeyID} }

func (c s3Config) secretKey() secret {
	return secret{key: "s3.secret_access_key", text: c.SecretAccessKey, file: c.SecretAccessKeyFile}
}

func (c sftpConfig) privateKey() secret {
	return secret{key: "sftp.private_key", text: c.PrivateKey, file: c.PrivateKeyFile, pemType: "PRIVATE KEY"}
}

func (s secret) validate(problems *sdk.Problems) {
	switch {
	case s.file != "" && s.text != "":
		problems.Add(s.key+"_file", "cannot be given beside %s: remove one", s.key)
	case s.file != "" && !path.IsAbs(s.file):
		problems.Add(s.key+"_file", "must be an absolute path on the device")
	case s.text != "":
		if _, err := s.clean(s.text); err != nil {
			problems.Add(s.key, "%v", err)
		}
	}
}

// clean drops the white space around it, as restic does with a password's file.
func (s secret) clean(text string) (string, error) {
	text = strings.TrimSpace(text)
	switch {
	case s.pemType != "" && !hasPEM(text, s.pemType):
		return "", errors.New(`must be the private half as ssh-keygen writes it, from "-----BEGIN" to its end`)
	case s.pemType != "":
		return textfile.Unindent(text), nil
	case text == "", strings.ContainsAny(text, "\r\n\x00"):
		return "", errors.New("must be one line that is not empty")
	}
	return text, nil
}

func (s secret) read(host *sdk.Host) (string, error) {
	if s.file == "" && s.text == "" {
		return "", sdk.Permanent(fmt.Errorf("plugins.backup.%s is not set: give it in this device's drop-in", s.key))
	} else if s.file == "" {
		return s.clean(s.text)
	}
	name, file := fmt.Sprintf("%s (plugins.backup.%s_file)", s.file, s.key), host.Path(s.file)
	content, err := textfile.Read(os.DirFS(path.Dir(file)), path.Base(file), name, secretLimit)
	if err == nil {
		content, err = textfile.Decode(name, content)
	}
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(file); err != nil || info.Mode().Perm()&0o077 != 0 {
		return "", errors.Join(err, fmt.Errorf("other users can read %s: give it the mode 0600", name))
	}
	text, err := s.clean(string(content))
	if err != nil {
		return "", fmt.Errorf("the content of %s %w", name, err)
	}
	return text, nil
}

func hasPEM(text, typeSuffix string) bool {
	block, _ := pem.Decode([]byte(textfile.Unindent(text)))
	return block != nil && strings.HasSuffix(block.Type, typeSuffix)
}

// sshOptions writes all that ssh reads, so that no other file of the device has a say, and returns restic's options.
func (c sftpConfig) sshOptions(host *sdk.Host) ([]string, error) {
	const keyFile, hostsFile, configFile = runDir + "/ssh-key", runDir + "/known_hosts", runDir + "/ssh_config"
	key, err := c.privateKey().read(host)
	if err != nil {
		return nil, err
	}
	settings := sshclient.Config(host.Path(keyFile), host.Path(hostsFile)) +
		"ServerAliveInterval 30\nServerAliveCountMax 4"
	return []string{"--option", "sftp.args=-F " + host.Path(configFile)}, errors.Join(
		host.WriteFile(keyFile, []byte(key), 0o600),
		host.WriteFile(hostsFile, sshclient.KnownHosts(c.HostKeys), 0o600),
		host.WriteFile(configFile, []byte(settings+"\n"), 0o600))
}

// keys are never empty, for then restic would go and ask a cloud's metadata service for some.
func (c s3Config) keys(host *sdk.Host) (id, key string, err error) {
	if id, err = c.keyID().read(host); err == nil {
		key, err = c.secretKey().read(host)
	}
	return id, key, err
}

func (c s3Config) environment(host *sdk.Host) ([]string, error) {
	const caFile = runDir + "/ca.pem"
	id, key, err := c.keys(host)
	variables := []string{"AWS_ACCESS_KEY_ID=" + id, "AWS_SECRET_ACCESS_KEY=" + key, "AWS_DEFAULT_REGION=" + c.Region}
	if err != nil || c.CA == "" {
		return variables, err
	}
	return slices.Concat(variables, []string{"RESTIC_CACERT=" + host.Path(caFile)}),
		host.WriteFile(caFile, []byte(textfile.Unindent(c.CA)), 0o600)
}
