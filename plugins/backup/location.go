package backup

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"
	"unicode"

	"keelson.dev/keelson/plugins/internal/mounttable"
	"keelson.dev/keelson/sdk"
)

// namePlaceholder lets the nodes of a site share one table.
const namePlaceholder = "{name}"

var errNoRepository = errors.New("nothing is backed up: set plugins.backup.repository in this device's drop-in")

type locationKind int

const (
	onS3 locationKind = iota + 1
	onSFTP
	// onDisk is a filesystem that is mounted only while restic runs, so it can be unplugged at any other time.
	onDisk
	inFolder
)

// location is where a repository is.
type location struct {
	kind locationKind
	// address is restic's name for it on a server, and else its folder.
	address string
	// label is that of the filesystem, for onDisk.
	label string
}

func (l location) isRemote() bool { return l.kind == onS3 || l.kind == onSFTP }

// parseLocation quotes nothing, since the text may contain a password.
func parseLocation(text string) (location, error) {
	text = strings.TrimSpace(text)
	if strings.ContainsAny(strings.ReplaceAll(text, namePlaceholder, ""), "{}") ||
		strings.ContainsFunc(text, unicode.IsControl) {
		return location{}, fmt.Errorf("must be one line, with no other placeholder than %s", namePlaceholder)
	}
	switch scheme, rest, _ := strings.Cut(text, ":"); {
	case path.IsAbs(text):
		return location{kind: inFolder, address: path.Clean(text)}, nil
	case scheme == "s3":
		address, err := parseS3(rest)
		return location{kind: onS3, address: "s3:" + address.String()}, err
	case scheme == "sftp":
		return location{kind: onSFTP, address: text}, checkSFTP(rest)
	case scheme == "disk":
		label, folder, _ := strings.Cut(rest, "/")
		if label == "" {
			return location{}, errors.New(`must name the label of the disk's filesystem: "disk:LABEL/FOLDER"`)
		}
		return location{kind: onDisk, label: label, address: path.Join("/", cmp.Or(folder, "keelson"))}, nil
	}
	return location{}, errors.New(`must begin with "s3:", "sftp:", "disk:" or "/"`)
}

// parseS3 refuses "s3://BUCKET", in which restic would take the bucket for a server.
func parseS3(rest string) (*url.URL, error) {
	if !strings.Contains(rest, "://") {
		rest = "https://" + rest
	}
	address, err := url.Parse(rest)
	switch {
	case err == nil && address.User != nil:
		return &url.URL{}, errors.New("must not contain a key: give that as s3.access_key_id and s3.secret_access_key")
	case err != nil, address.Scheme != "https" && address.Scheme != "http", address.Hostname() == "",
		strings.Trim(address.Path, "/") == "", address.RawQuery+address.Fragment != "":
		return &url.URL{}, errors.New(`must name the server and the bucket: "s3:https://HOST/BUCKET/FOLDER"`)
	}
	address.Path = path.Clean(address.Path)
	return address, nil
}

func checkSFTP(rest string) error {
	login, folder, _ := strings.Cut(rest, ":")
	user, server, _ := strings.Cut(login, "@")
	if strings.HasPrefix(rest, "//") {
		address, err := url.Parse(rest)
		if err != nil {
			address = &url.URL{}
		}
		if _, hasPassword := address.User.Password(); hasPassword {
			return errors.New("must not contain a password: give a key as sftp.private_key")
		}
		user, server, folder = address.User.Username(), address.Hostname(), strings.TrimPrefix(address.Path, "/")
	} else if port, _, _ := strings.Cut(strings.ReplaceAll(folder, ":", "/"), "/"); port != "" && port != folder &&
		strings.Trim(port, "0123456789") == "" {
		return errors.New(`seems to name a port, which takes this form: "sftp://USER@HOST:PORT//FOLDER"`)
	}
	switch {
	case user == "", server == "", folder == "", strings.HasPrefix(server, "-"), strings.ContainsAny(server, " ["):
		return errors.New(`must be "sftp:USER@HOST:FOLDER" or "sftp://USER@HOST:PORT//FOLDER"`)
	case strings.HasPrefix(folder, "~"):
		return errors.New(`must not contain "~": a folder that does not begin with "/" is in the user's home`)
	}
	return nil
}

// fixedName is node.name if it does not depend on the hardware, and else "".
func (n node) fixedName() string {
	if strings.Contains(n.board.Node.Name, "{") {
		return ""
	}
	return n.board.Node.Name
}

func (n node) repositoryName() string {
	return strings.ReplaceAll(strings.TrimSpace(n.Repository), namePlaceholder, n.fixedName())
}

func (n node) location() (location, error) {
	switch {
	case n.Repository == "":
		return location{}, errNoRepository
	case strings.Contains(n.Repository, namePlaceholder) && n.fixedName() == "":
		return location{}, sdk.Permanent(fmt.Errorf("plugins.backup.repository contains %s, so this device's drop-in "+
			"must set node.name, with no {mac} or {serial}, which a replacement would not share", namePlaceholder))
	}
	return parseLocation(n.repositoryName())
}

// separateMount returns the mount point of a device path, unless that is in memory or on the system's own filesystems.
func separateMount(mounts mounttable.Table, file string) (point string, separate bool) {
	mount := mounts.Containing(file)
	for _, system := range []string{"/", sdk.StateDir} {
		if own := mounts.Containing(system); own.Major == mount.Major && own.Minor == mount.Minor {
			return "", false
		}
	}
	return mount.Mountpoint, mount.FSType != "tmpfs"
}
