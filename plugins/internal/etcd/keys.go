package etcd

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
)

// Key is a key without its value.
type Key struct {
	Name string
	// Expires says whether a lease will delete it.
	Expires bool
}

// folderRange asks for the keys below a folder. "0" is the character after "/".
func folderRange(folder string) *pb.RangeRequest {
	return &pb.RangeRequest{Key: []byte(folder + "/"), RangeEnd: []byte(folder + "0")}
}

// Keys lists the keys in a folder, whose name has no slash at its end.
func (c Client) Keys(ctx context.Context, folder string) ([]Key, error) {
	// Not KeysOnly: with that, etcd 3.7 leaves out the leases.
	response, err := call(ctx, c, pb.NewKVClient, pb.KVClient.Range, folderRange(folder))
	var keys []Key
	for _, found := range response.GetKvs() {
		keys = append(keys, Key{Name: string(found.GetKey()), Expires: found.GetLease() != 0})
	}
	return keys, err
}

// Walk calls visit for each key in a folder, whose name has no slash at its end.
func (c Client) Walk(ctx context.Context, folder string, visit func(name string, value []byte)) error {
	page := folderRange(folder)
	page.Limit = 32
	for {
		response, err := call(ctx, c, pb.NewKVClient, pb.KVClient.Range, page)
		for _, found := range response.GetKvs() {
			name := string(found.GetKey())
			visit(name, found.GetValue())
			page.Key = []byte(name + "\x00")
		}
		if !response.GetMore() {
			return err
		}
	}
}

// Delete deletes one key, if it is there.
func (c Client) Delete(ctx context.Context, name string) error {
	_, err := call(ctx, c, pb.NewKVClient, pb.KVClient.DeleteRange, &pb.DeleteRangeRequest{Key: []byte(name)})
	return err
}

// Purge drops every value that has been replaced or deleted, and defragments this member's database.
func (c Client) Purge(ctx context.Context) error {
	// etcd refuses to compact twice to one revision, so this makes a new one.
	put, err := call(ctx, c, pb.NewKVClient, pb.KVClient.Put, &pb.PutRequest{Key: []byte("/keelson/purged")})
	if err != nil {
		return err
	}
	// These two have no timeout: they take as long as the disk needs.
	return c.withConn(func(conn grpc.ClientConnInterface) error {
		compaction := &pb.CompactionRequest{Revision: put.GetHeader().GetRevision(), Physical: true}
		if _, err := pb.NewKVClient(conn).Compact(ctx, compaction); err != nil {
			return err
		}
		_, err := pb.NewMaintenanceClient(conn).Defragment(ctx, &pb.DefragmentRequest{})
		return err
	})
}
