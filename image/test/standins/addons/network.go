//go:build e2e

package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

// placeholder stands for a CNI program that no config here names.
const placeholder = "#!/bin/false\n"

// playNetwork leaves the files that flannel and Multus leave. Pods get a plain
// bridge and no further interfaces. Any other program only has to stay up.
func playNetwork(program string, args []string) error {
	switch program {
	case "cp":
		return durable.WriteFile(args[len(args)-1], []byte(placeholder), 0o755)
	case "install_multus":
		return durable.WriteFile("/host/opt/cni/bin/multus", []byte(placeholder), 0o755)
	case "install-conf":
		return installBridge(args[1])
	case "flanneld":
		if err := durable.WriteFile("/run/flannel/subnet.env", []byte("FLANNEL_MTU=1500\n"), 0o644); err != nil {
			return err
		}
		serve(":8081", healthy())
	case "thin_entrypoint":
		if err := wrapPrimaryNetwork("/host/etc/cni/net.d"); err != nil {
			return err
		}
	}
	return idle()
}

func installBridge(file string) error {
	c, err := inCluster()
	name, nameErr := os.Hostname()
	if err := errors.Join(err, nameErr); err != nil {
		return err
	}
	subnet := ""
	for ; subnet == ""; time.Sleep(period) {
		c.err = nil // the API's Service may not be reachable yet
		subnet = c.get(sdk.NodeRef(name)).String("spec", "podCIDR")
	}
	return durable.WriteFile(file,
		[]byte(encode(sdk.Object{"cniVersion": "1.0.0", "name": "cbr0", "plugins": []sdk.Object{{
			"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true, "forceAddress": true,
			"ipam": sdk.Object{"type": "host-local", "subnet": subnet, "dataDir": "/run/cni/standin"},
		}}})), 0o644)
}

// wrapPrimaryNetwork looks once, as Multus does.
func wrapPrimaryNetwork(dir string) error {
	files, _ := filepath.Glob(dir + "/*.conflist") // the pattern is sound
	for _, file := range files {
		if primary, err := os.ReadFile(file); err == nil && !strings.HasPrefix(filepath.Base(file), "00-multus") {
			own := dir + "/00-multus.conflist"
			// Multus writes it at each start, even if nothing differs.
			return errors.Join(os.WriteFile(own+".new", primary, 0o644), os.Rename(own+".new", own))
		}
	}
	return errors.New("no primary network's config in " + dir)
}
