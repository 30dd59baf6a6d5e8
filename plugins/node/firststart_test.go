package node

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
)

func TestNoAddressOrEmptyFileOutlastsABoot(t *testing.T) {
	device := newDevice(t)
	device.Describe("")
	gone := map[string]string{
		"networks/pods/10.244.0.7": "", "networks/pods/10.244.0.8": "id\r\neth0", "networks/pods/fd00::2": "id",
		"flannel/id": "",
	}
	kept := map[string]string{"networks/pods/last_reserved_ip.0": "10.244.0.8", "multus/id": "{}"}
	for _, files := range []map[string]string{gone, kept} {
		for name, content := range files {
			device.WriteFile(cniState+"/"+name, content)
		}
	}
	device.Converge("containerd")
	for _, files := range []map[string]string{gone, kept} {
		for name := range files {
			if _, want := kept[name]; exists(device, cniState+"/"+name) != want {
				t.Errorf("%s: want kept = %t", name, want)
			}
		}
	}
}

func soundDatabase(t *testing.T) []byte {
	file := filepath.Join(t.TempDir(), "db")
	db, err := bbolt.Open(file, 0o600, nil)
	must(t, err)
	must(t, db.Update(func(tx *bbolt.Tx) error {
		top, err := tx.CreateBucket([]byte("v1"))
		for i := 0; err == nil && i < 2000; i++ {
			_, err = top.CreateBucket(fmt.Append(nil, "image ", i))
		}
		return err
	}))
	must(t, db.Close())
	content, err := os.ReadFile(file)
	must(t, err)
	return content
}

// withCycle makes the branch page of the bucket v1 its own first child.
func withCycle(t *testing.T, sound []byte) []byte {
	file := filepath.Join(t.TempDir(), "db")
	must(t, os.WriteFile(file, sound, 0o600))
	db, err := bbolt.Open(file, 0o600, &bbolt.Options{ReadOnly: true})
	must(t, err)
	damaged := bytes.Clone(sound)
	must(t, db.View(func(tx *bbolt.Tx) error {
		const firstChild = 16 + 8
		branch := uint64(tx.Bucket([]byte("v1")).Root())
		binary.NativeEndian.PutUint64(damaged[int(branch)*os.Getpagesize()+firstChild:], branch)
		return nil
	}))
	must(t, db.Close())
	return damaged
}

func TestADamagedStoreOfContainerdsIsEmptiedAndASoundOneKept(t *testing.T) {
	sound, page := soundDatabase(t), os.Getpagesize()
	holed := bytes.Clone(sound)
	clear(holed[8*page : 9*page])
	for kind, content := range map[string][]byte{
		"sound": sound, "empty": nil, "zeros": make([]byte, len(sound)), "cut short": sound[:6*page], "with a hole": holed,
		"with a cycle": withCycle(t, sound),
	} {
		for _, database := range containerdStore("").databases("overlayfs") {
			t.Run(kind+" "+filepath.Base(database), func(t *testing.T) {
				const layer = containerdRoot + "/io.containerd.snapshotter.v1.overlayfs/snapshots/1/fs/file"
				const foreign = containerdRoot + "/opt/tool"
				device := newDevice(t)
				device.Describe("")
				device.WriteFile(layer, "")
				device.WriteFile(foreign, "")
				device.WriteFile(containerdRoot+"/"+database, string(content))
				device.Converge("containerd")
				warned := strings.Contains(strings.Join(device.Check("containerd").Warnings, ""), database+" was damaged")
				quarantined := exists(device, containerdRoot+"/"+damagedDir+"/"+filepath.Base(database))
				damaged := kind != "sound"
				if warned != damaged || quarantined != damaged || exists(device, layer) == damaged || !exists(device, foreign) {
					t.Errorf("warned: %t, quarantined: %t, the layer is there: %t", warned, quarantined, exists(device, layer))
				}
			})
		}
	}
}
