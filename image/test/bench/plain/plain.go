// Package plain boots the lab's image without Keelson, the way kubeadm's
// manual does it: one step after another.
package plain

import (
	"crypto/rand"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"text/template"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/image/internal/tree"
)

//go:embed boot.sh bridge.conflist containerd.toml join.yaml kubeadm.yaml plain.openrc plain.service
var files embed.FS

const (
	// Turn is the file that a joining node waits for, with its images imported.
	Turn = "/run/plain.turn"
	// Done is the file that a node makes once kubeadm has returned.
	Done = "/run/plain.done"
)

// Procedure is what its nodes share.
type Procedure struct {
	Init osimage.Init
	// Site has the addresses of a cluster's control planes, the founder's first. A lone node has none.
	Site                  []netip.Addr
	Token, CertificateKey string
}

// ForSite returns the procedure for several control planes.
func ForSite(init osimage.Init, site []netip.Addr) Procedure {
	token := strings.ToLower(rand.Text())
	return Procedure{
		Init: init, Site: site, Token: token[:6] + "." + token[6:22],
		CertificateKey: fmt.Sprintf("%x", sha256.Sum256([]byte(rand.Text()))),
	}
}

// Options writes one node's part below dir, and returns the options of `lab up`
// that run it in place of Keelson.
func (p Procedure) Options(dir string, index int) ([]string, error) {
	templates, err := template.ParseFS(files, "*")
	if err != nil {
		return nil, err
	}
	node := struct {
		Procedure
		Index                  int
		Kubernetes, Turn, Done string
	}{p, index, programs.DefaultKubernetes, Turn, Done}
	overlay := tree.Tree{}
	for _, file := range templates.Templates() {
		var text strings.Builder
		if err := file.Execute(&text, node); err != nil {
			return nil, err
		}
		overlay[destination(file.Name())] = tree.Node{Mode: 0o755, Text: text.String()}
	}
	// The procedure would import the enforcer's image, which it never runs.
	overlay.Text("/etc/keelson/config.d/plain.toml", "plugins.node.network_policy = false\n")
	overlay.Link(osimage.EnablingLink(p.Init, "plain"))
	root := filepath.Join(dir, fmt.Sprint("plain-", index))
	keelson, _ := osimage.EnablingLink(p.Init, "keelson")
	return []string{"--init", string(p.Init), "--add", root + ":/", "--remove", keelson}, overlay.WriteDir(root)
}

func destination(name string) string {
	switch name {
	case "plain.service":
		return "/usr/lib/systemd/system/plain.service"
	case "plain.openrc":
		return "/etc/init.d/plain"
	default:
		return "/usr/share/plain/" + name
	}
}
