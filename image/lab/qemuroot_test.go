package lab

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/image/internal/tree"
)

func TestTheAddressComesBeforeTheBoardsInterfaces(t *testing.T) {
	const own = "allowinterfaces br0\ninterface other\n"
	file := filepath.Join(t.TempDir(), "dhcpcd.conf")
	if err := os.WriteFile(file, []byte(own), 0o644); err != nil {
		t.Fatal(err)
	}
	root := tree.Tree{dhcpcdFile: {Mode: 0o644, Source: file}}
	if err := fixAddress(root, netip.MustParseAddr("10.77.0.12")); err != nil {
		t.Fatal(err)
	}
	got := root[dhcpcdFile]
	if got.Source != "" || !strings.HasPrefix(got.Text, "static ip_address=10.77.0.12/24\n") ||
		!strings.HasSuffix(got.Text, own) {
		t.Errorf("got %+v, want the address and then the board's lines", got)
	}
}
