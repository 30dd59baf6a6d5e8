package site

import (
	"bytes"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/settings"
	"keelson.dev/keelson/sdk/private/textfile"
	"keelson.dev/keelson/sdk/private/tomlfile"
)

// serverLists returns, by name, the files with which servers admit the devices. They include the devices that have no
// row in this spreadsheet and still have a drop-in, which may be another board's.
func (p *provisioner) serverLists(devices []*device, left []string) (map[string][]byte, error) {
	if len(p.provisioned) == 0 {
		return nil, nil
	}
	dropIns := map[string][]byte{}
	for _, d := range devices {
		dropIns[d.file()] = d.content
	}
	for _, name := range left {
		file := name + ".toml"
		content, err := textfile.Read(os.DirFS(p.folder.dir), file, p.folder.path(file), tomlfile.MaxSize)
		if err != nil {
			return nil, err
		}
		dropIns[file] = content
	}
	lists := map[string][]byte{}
	for _, file := range slices.Sorted(maps.Keys(dropIns)) {
		if err := p.list(lists, file, dropIns[file]); err != nil {
			return nil, fmt.Errorf("%w; restore the file from a backup, or delete it", err)
		}
	}
	// A list that has lost its last device must say so.
	maps.DeleteFunc(lists, func(name string, list []byte) bool { return len(list) == 0 && !p.folder.has(name) })
	for _, name := range slices.Sorted(maps.Keys(lists)) {
		old, _ := os.ReadFile(p.folder.path(name)) // a new list has no file
		if !bytes.Equal(old, lists[name]) {
			p.note("Give %s to its server, which admits the devices by it.", p.folder.path(name))
		}
		if names := shutOut(old, lists[name]); len(names) > 0 {
			p.note("The new %s shuts out the earlier credentials of %s. If you did not mean that, leave the server its "+
				"old list, and restore the folder from a backup.", name, abridged(names))
		}
	}
	return lists, nil
}

// shutOut names the devices whose line in a list is gone or has changed.
func shutOut(old, next []byte) (names []string) {
	kept := map[string]bool{}
	for line := range strings.Lines(string(next)) {
		kept[strings.TrimSpace(line)] = true
	}
	for line := range strings.Lines(string(old)) {
		if line = strings.TrimSpace(line); line != "" && !kept[line] {
			// The name is after a key, or before a hash.
			name, _, _ := strings.Cut(line[strings.LastIndex(line, " ")+1:], ":")
			names = append(names, name)
		}
	}
	return names
}

// list adds a drop-in's credentials, except those of an account that the user has named.
func (p *provisioner) list(lists map[string][]byte, file string, content []byte) error {
	parsed, err := tomlfile.Parse(p.folder.path(file), content)
	if err != nil {
		return err
	}
	name := fleetName(path.Dir(file), strings.TrimSuffix(path.Base(file), ".toml"))
	for plugin, keys := range p.provisioned {
		table := sdk.Object(parsed.Table).Object("plugins", plugin)
		for _, key := range slices.Sorted(maps.Keys(keys)) {
			kind, secret := keys[key], table.String(key)
			if !kind.IsSecret() {
				continue
			}
			var line string
			if secret != "" && logsInAs(name, keys, table) {
				if line, err = listLine(kind, name, secret); err != nil {
					return fmt.Errorf("%s: plugins.%s.%s is damaged", p.folder.path(file), plugin, key)
				}
			}
			list := listName(plugin, kind)
			lists[list] = append(lists[list], line...)
		}
	}
	return nil
}

func logsInAs(name string, keys map[string]settings.Provision, table sdk.Object) bool {
	for key, provision := range keys {
		if provision == settings.ProvisionDevice && table.String(key) != name {
			return false
		}
	}
	return true
}

// listName has a dot, and so is no site's.
func listName(plugin string, kind settings.Provision) string {
	if kind == settings.ProvisionPassword {
		return plugin + ".htpasswd"
	}
	return plugin + ".authorized_keys"
}

func listLine(kind settings.Provision, name, secret string) (string, error) {
	if kind == settings.ProvisionPassword {
		// A server hashes at every request, and a slow hash adds nothing to 130 random bits.
		hash := sha1.Sum([]byte(secret))
		return name + ":{SHA}" + base64.StdEncoding.EncodeToString(hash[:]) + "\n", nil
	}
	key, err := ssh.ParsePrivateKey([]byte(textfile.Unindent(secret)))
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s %s\n", bytes.TrimSpace(ssh.MarshalAuthorizedKey(key.PublicKey())), name), nil
}
