package kubeadm

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
)

func TestDataOfALaterEtcdGivesWayToASnapshot(t *testing.T) {
	t.Parallel()
	for bucket, key := range map[string]string{"meta": "storageVersion", "cluster": "clusterVersion"} {
		t.Run(key, func(t *testing.T) {
			t.Parallel()
			n := newTestSite(t).blank("a").boot()
			n.askEtcd("put", "earlier")
			snapshot := strings.TrimSpace(n.Run("cluster", "snapshot"))
			n.spoilEtcd("snap/db", func(content []byte) []byte {
				file := t.TempDir() + "/db"
				must(t, os.WriteFile(file, content, 0o600))
				db, err := bbolt.Open(file, 0o600, nil)
				must(t, err)
				convert := func(tx *bbolt.Tx) error {
					return tx.Bucket([]byte(bucket)).Put([]byte(key), []byte("3.99.0"))
				}
				must(t, errors.Join(db.Update(convert), db.Close()))
				content, err = os.ReadFile(file)
				must(t, err)
				return content
			})
			n.awaitRepair()
			wantText(t, n.askEtcd("range", ""), encoded("earlier"))
			wantText(t, fmt.Sprint(n.Check(membershipName).Warnings), newerFormat, snapshot)
		})
	}
}
