package etcd

import (
	"cmp"
	"crypto/sha1"
	"encoding/binary"
	"encoding/json"
	"slices"
	"strings"

	"go.etcd.io/bbolt"
)

// MembersIn reads the list of members from a database that no etcd has open.
func MembersIn(file string) (members Members, err error) {
	err = withDatabase(file, true, func(db *bbolt.DB) error {
		return db.View(func(tx *bbolt.Tx) error {
			bucket := tx.Bucket([]byte("members"))
			if bucket == nil {
				return errForeign
			}
			return bucket.ForEach(func(_, value []byte) error {
				var stored struct {
					ID       uint64
					Name     string
					PeerURLs []string
				}
				if err := json.Unmarshal(value, &stored); err != nil {
					return err
				}
				members = append(members, Member{ID: formatID(stored.ID), Name: stored.Name, PeerURLs: stored.PeerURLs})
				return nil
			})
		})
	})
	return members, err
}

// Founded says whether the member founded its cluster at its present address with
// this initial-cluster-token, which is empty for etcd's own. etcd makes the ID of the two.
func (m Member) Founded(token string) bool {
	sum := sha1.Sum([]byte(strings.Join(slices.Sorted(slices.Values(m.PeerURLs)), "") + cmp.Or(token, "etcd-cluster")))
	return m.ID == formatID(binary.BigEndian.Uint64(sum[:]))
}
