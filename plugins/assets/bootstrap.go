package assets

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"os"
	"slices"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/fileset"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

const (
	secretsDir = runDir + "/bootstrap-secrets"
	// attemptFile names one filling of the folder. The pods carry that name, so
	// that none goes on with the mount of a folder that has since been deleted.
	attemptFile = secretsDir + "/.attempt"
)

func (n *node) temporaryFiles(pods []sdk.Object, attempt []byte) (secrets, podFiles []fileset.File, err error) {
	secrets = n.secretFiles(secretsDir, slices.Sorted(maps.Keys(n.secrets)))
	secrets = append(secrets, fileset.File{Path: attemptFile, Content: attempt})
	for _, pod := range pods {
		file, err := temporary.pod(pod, secretsDir, sdk.Object{kubeobject.RevisionAnnotation: string(attempt)})
		if err != nil {
			return nil, nil, err
		}
		podFiles = append(podFiles, file)
	}
	return secrets, podFiles, nil
}

// installed says whether anything of a temporary control plane is on the node.
func installed(ctx context.Context, host *sdk.Host) (bool, error) {
	watchErr := host.Watch.Paths(ctx, staticPodDir, secretsDir)
	secrets, secretsErr := store.Exists(host, secretsDir)
	pods, podsErr := temporary.list(host)
	return secrets || len(pods) > 0, errors.Join(watchErr, secretsErr, podsErr)
}

// checkInstalled has drifted unless all of it is there, and as the assets are now.
func (n *node) checkInstalled(ctx context.Context, host *sdk.Host, pods []sdk.Object) (sdk.Status, error) {
	attempt, _ := os.ReadFile(host.Path(attemptFile)) // it is among the files
	secrets, podFiles, err := n.temporaryFiles(pods, attempt)
	if err != nil {
		return sdk.Status{}, err
	}
	return fileset.Check(ctx, host, append(secrets, podFiles...))
}

// install starts afresh, and leaves nothing behind if it fails.
func (n *node) install(host *sdk.Host, pods []sdk.Object) (err error) {
	defer func() {
		if err != nil {
			err = errors.Join(err, tearDown(host))
		}
	}()
	if err := errors.Join(tearDown(host), temporary.requireRoom(host, pods)); err != nil {
		return err
	}
	secrets, podFiles, err := n.temporaryFiles(pods, []byte(rand.Text()))
	if err != nil {
		return err
	}
	// The list is first, so that an attempt which is whole has one.
	secrets = slices.Insert(secrets, 0, fileset.File{Path: oldLogsFile, Content: n.listLogs(host)})
	if err := writeSecrets(host, secrets); err != nil {
		return err
	}
	return fileset.Write(host, podFiles)
}

// tearDown removes the secrets first, so that they go even if the pods' disk is read-only.
func tearDown(host *sdk.Host) error {
	return errors.Join(os.RemoveAll(host.Path(secretsDir)), temporary.remove(host, nil))
}
