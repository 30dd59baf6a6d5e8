package lab

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/image/lab/machine"
)

// Spec says what goes into a lab node's image. Its paths are absolute.
type Spec struct {
	Init     osimage.Init     `json:"init"`
	Programs programs.Options `json:"programs"`
	// Version, if set, replaces the config's build.version.
	Version string `json:"version,omitempty"`
	// Checkout is Keelson's source, which provides bin/ and rootfs/.
	Checkout string `json:"checkout"`
	// NoAddress leaves it to the node to get an address.
	NoAddress bool `json:"noAddress,omitempty"`
	// Root, if set, is a finished root to boot in place of one that is built.
	Root string `json:"root,omitempty"`
	// Config, if set, becomes /etc/keelson/config.toml.
	Config string     `json:"config,omitempty"`
	Add    []Addition `json:"add,omitempty"`
	Remove []string   `json:"remove,omitempty"`
	// DataDisks are plugged in beside the node's own disk.
	DataDisks []machine.DataDisk `json:"dataDisks,omitempty"`
	// Watchdog gives the node one.
	Watchdog bool `json:"watchdog,omitempty"`
	// Share, if set, is a folder of this machine that the node can write to.
	Share string `json:"share,omitempty"`
	// QEMU asks for a whole disk, on an emulated machine.
	QEMU bool `json:"qemu,omitempty"`
	// Memory is that machine's, in bytes. Zero is the default.
	Memory int64 `json:"memory,omitempty"`
}

// sameHardware says whether a running node could be either.
func (s Spec) sameHardware(other Spec) bool {
	return slices.Equal(s.DataDisks, other.DataDisks) &&
		s.Memory == other.Memory && s.Watchdog == other.Watchdog && s.Share == other.Share
}

// sources lists the user's own files and folders that the image is made from.
func (s Spec) sources() []string {
	var sources []string
	if s.Config != "" {
		sources = append(sources, s.Config)
	}
	if s.Root != "" {
		sources = append(sources, s.Root)
	}
	for _, add := range s.Add {
		sources = append(sources, add.Source)
	}
	return sources
}

// Addition is a file or folder of this machine, and its path in the image.
type Addition struct {
	Source string `json:"source"`
	Dest   string `json:"dest"`
}

// ParseAddition reads SRC:DEST. A DEST that ends in a slash is the folder to
// put SRC in.
func ParseAddition(arg string) (Addition, error) {
	at := strings.LastIndex(arg, ":/")
	if at <= 0 {
		return Addition{}, fmt.Errorf("%q is not SRC:DEST with an absolute DEST, "+
			"such as board/app.yaml:/usr/share/keelson/manifests/app/app.yaml", arg)
	}
	source, err := filepath.Abs(arg[:at])
	dest := arg[at+1:]
	if strings.HasSuffix(dest, "/") && dest != "/" {
		dest += filepath.Base(source)
	}
	return Addition{Source: source, Dest: path.Clean(dest)}, err
}

// WithDefaults fills in the init system and the checkout, where s has none.
func (s Spec) WithDefaults() (_ Spec, err error) {
	if s.Init == "" {
		s.Init = osimage.Systemd
		// The build reports the config's mistakes.
		if loaded, _ := board.Load(s.Config, board.Overrides{}); s.Config != "" && loaded.Init == string(osimage.OpenRC) {
			s.Init = osimage.OpenRC
		}
	}
	if s.Checkout == "" && s.Root == "" {
		s.Checkout, err = osimage.FindCheckout()
	}
	return s, err
}
