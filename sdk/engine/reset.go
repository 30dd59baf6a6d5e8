package engine

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"

	"keelson.dev/keelson/sdk"
)

// The floating address has a credential before the API is up, so it is kept
// outside its plugin's state, where a factory reset has to look for it.
const (
	floatingAddressDir = sdk.StateDir + "/kube-vip"
	floatingAddressPod = "/etc/kubernetes/manifests/kube-vip.yaml"
)

// ErrCountedOn refuses the reset of a member that works.
var ErrCountedOn = errors.New(`the cluster counts on this node's vote: run "keelson cluster leave" first`)

// RequireUnneeded is for a member whose own etcd gives no answer, which may be
// for a moment only. Unless forced, its peers must show that they can do without it.
func (o ResetOptions) RequireUnneeded(ctx context.Context, askPeers func() (Quorum, error)) error {
	if o.Force {
		return nil
	}
	q, err := askPeers()
	if err != nil {
		err = fmt.Errorf("a reset needs %w", err)
	} else {
		err = q.CanMissOwn(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w; if this node's data is of no more use, add --force", err)
	}
	return nil
}

var snapshotName = regexp.MustCompile(`-\d{6}-\d{8}T\d{6}Z\.tar\.gz$`)

// EraseIdentity does the part of a factory reset that all engines share. Of a
// configured folder it takes only the snapshots, since that may hold other files.
func EraseIdentity(host *sdk.Host, snapshotDir string) error {
	var doomed []string
	if snapshotDir != "" {
		doomed = slices.DeleteFunc(Snapshots{Dir: snapshotDir}.List(host, "*"), func(file string) bool { return !snapshotName.MatchString(file) })
		doomed = append(doomed, path.Join(snapshotDir, unfinishedDir))
	}
	return Erase(host, append(doomed, floatingAddressPod, floatingAddressDir, DefaultSnapshots().Dir, DropInDir, sdk.StateDir+"/state")...)
}
