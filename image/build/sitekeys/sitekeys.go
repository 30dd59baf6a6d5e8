// Package sitekeys finds the keys and tokens of one site among files that are meant for every device of a board.
package sitekeys

import (
	"errors"
	"fmt"
	"os"
	"regexp"

	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/textfile"
	"keelson.dev/keelson/sdk/private/tomlfile"
)

// These go by the text, so that they also find a drop-in that is commented out, damaged or in a tar file.
var (
	siteAuthority = regexp.MustCompile(`\b(ca|sa)\.key(["']?\s*=|":)\s*["']+\s*-----BEGIN`)
	siteToken     = regexp.MustCompile(`(?is)site.*token["']?\s*=\s*["']*[a-z0-9]{6}\.[a-z0-9]{16}\b`)
	// engineKey is where an engine keeps a cluster's authorities.
	engineKey = regexp.MustCompile(`^/(etc/kubernetes|var/lib/(keelson|rancher/k3s))/.*\b(ca|sa|service)\.key$`)
)

// Refuse names each file that contains the credentials of one site. Every device would get them.
func Refuse(files tree.Tree) error {
	var found []error
	for _, dest := range files.Paths() {
		node := files[dest]
		if !node.Mode.IsRegular() {
			continue
		}
		content, err := smallContent(node)
		if err != nil {
			return err
		}
		found = append(found, refuseLinkSecrets(dest, content), refuseBackupSecrets(files, dest, content),
			refuseFleetSecrets(dest, content))
		if engineKey.MatchString(dest) || containsSiteKeys(content) {
			found = append(found, fmt.Errorf("%s contains one site's keys or token, which every device with this "+
				"image would get; take it out, and give it to its own node. "+
				"`keelson-image validate --drop-in FILE` checks a drop-in", dest))
		}
	}
	return errors.Join(found...)
}

// smallContent passes over what is too large for a device to read as config.
func smallContent(node tree.Node) ([]byte, error) {
	if node.Source == "" {
		return []byte(node.Text), nil
	}
	if info, err := os.Stat(node.Source); err != nil || info.Size() > int64(tomlfile.MaxSize) {
		return nil, err
	}
	return os.ReadFile(node.Source)
}

func containsSiteKeys(content []byte) bool {
	text, _ := textfile.Decode("", content) // it returns what is not text too
	if siteAuthority.Match(text) || siteToken.Match(text) {
		return true
	}
	file, err := tomlfile.Parse("", content)
	if err != nil {
		return false
	}
	plugins := sdk.Object(file.Table).Object("plugins")
	for name := range plugins {
		site := plugins.Object(name, "site")
		secret := site.String("token")+site.String("key") != "" || len(site.Object("authorities")) > 0
		if secret && site.String("ca") != "" {
			return true
		}
	}
	return false
}
