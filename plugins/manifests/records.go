package manifests

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"keelson.dev/keelson/plugins/internal/appcall"
	"keelson.dev/keelson/plugins/manifests/internal/history"
	"keelson.dev/keelson/sdk"
)

const (
	// recordsName is that of the ConfigMap with a key for each app's record, and of the role that may read it.
	recordsName      = "keelson-apps"
	recordsNamespace = "kube-system"
	// localFile has the node's copy. An app's record gets there once the node has the files that it calls for.
	localFile = appcall.RecordsFile
)

// records are those of all apps.
type records struct {
	// Cluster is the ConfigMap's UID, and is empty if there is none. A snapshot of the datastore keeps it.
	Cluster string                    `json:"cluster"`
	Apps    map[string]history.Record `json:"apps"`
	// Shared is set on a node once its cluster has run a version that is not in the OS image.
	Shared bool `json:"shared,omitempty"`

	resourceVersion string
}

func recordsRef() sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: recordsNamespace, Name: recordsName}
}

// readLocal takes a damaged copy for none. The cluster's records replace it.
func readLocal(file string) (local records) {
	text, _ := os.ReadFile(file)
	if json.Unmarshal(text, &local) != nil {
		return records{}
	}
	return local
}

func readCluster(ctx context.Context, host *sdk.Host) (records, error) {
	stored, err := host.Kube.Get(ctx, recordsRef())
	if err != nil {
		return records{}, sdk.IgnoreNotFound(err)
	}
	all := records{
		Cluster: stored.String("metadata", "uid"), Apps: map[string]history.Record{},
		resourceVersion: stored.String("metadata", "resourceVersion"),
	}
	for name := range stored.Object("data") {
		var record history.Record
		if err := json.Unmarshal([]byte(stored.String("data", name)), &record); err != nil || !validName.MatchString(name) {
			return records{}, fmt.Errorf("%s has a damaged key %s; delete the ConfigMap, and a control plane makes it again",
				recordsRef(), name)
		}
		all.Apps[name] = record
	}
	return all, nil
}

// isUnshared says whether a worker was refused, as it is until a control plane has made the records.
func isUnshared(err error) bool { return err != nil && strings.Contains(err.Error(), "is forbidden") }

func encodeRecords(apps map[string]history.Record) sdk.Object {
	data := sdk.Object{}
	for name, record := range apps {
		text, _ := json.Marshal(record) // it is plain data
		data[name] = string(text)
	}
	return data
}

// createRecords starts the cluster's from this node's copy, so that apps outlast a datastore that was made anew.
func createRecords(ctx context.Context, host *sdk.Host) error {
	const rbac = "rbac.authorization.k8s.io"
	metadata := sdk.Object{"namespace": recordsNamespace, "name": recordsName}
	role := sdk.Object{"apiVersion": rbac + "/v1", "kind": "Role", "metadata": metadata, "rules": []sdk.Object{{
		"apiGroups": []string{""}, "resources": []string{"configmaps"}, "resourceNames": []string{recordsName},
		"verbs": []string{"get", "list", "watch"},
	}}}
	binding := sdk.Object{
		"apiVersion": rbac + "/v1", "kind": "RoleBinding", "metadata": metadata,
		"roleRef":  sdk.Object{"apiGroup": rbac, "kind": "Role", "name": recordsName},
		"subjects": []sdk.Object{{"apiGroup": rbac, "kind": "Group", "name": "system:nodes"}},
	}
	if err := host.Kube.Apply(ctx, role, binding); err != nil {
		return err
	}
	return host.Kube.Apply(ctx, sdk.Object{
		"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata,
		"data": encodeRecords(readLocal(host.Path(localFile)).Apps),
	})
}

// writeRecords fails with [sdk.ErrConflict] if any has changed since they were read.
func writeRecords(ctx context.Context, host *sdk.Host, read records, changed map[string]history.Record) error {
	return host.MergePatch(ctx, recordsRef(), sdk.Object{
		"metadata": sdk.Object{"resourceVersion": read.resourceVersion}, "data": encodeRecords(changed),
	})
}

// ahead returns the records in which a node's copy is newer than the cluster's, as after the restore of a snapshot.
func (local records) ahead(cluster records) map[string]history.Record {
	newer := map[string]history.Record{}
	for name, record := range local.Apps {
		if (cluster.Cluster == "" || cluster.Cluster == local.Cluster) && record.Generation > cluster.Apps[name].Generation {
			newer[name] = record
		}
	}
	return newer
}

// updateRecord changes an app's record as it is by then. It is for a control plane.
func updateRecord(ctx context.Context, host *sdk.Host, name string, change func(*history.Record) (bool, error)) error {
	for {
		local := readLocal(host.Path(localFile)) // first, so that it is not ahead merely by being read later
		cluster, err := readCluster(ctx, host)
		if err != nil {
			return err
		}
		record, isAhead := local.ahead(cluster)[name]
		if !isAhead {
			record = cluster.Apps[name]
		}
		if changed, err := change(&record); err != nil || !changed {
			return err
		}
		if record.Generation++; cluster.Cluster == "" {
			err = createRecords(ctx, host)
		} else if err = writeRecords(ctx, host, cluster, map[string]history.Record{name: record}); err == nil {
			return nil
		}
		if err != nil && !errors.Is(err, sdk.ErrConflict) {
			return fmt.Errorf("write %s: %w", recordsRef(), err)
		}
	}
}
