package etcd

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
)

// Snapshot writes the member's database, and checks it against the digest that etcd sends last.
func (c Client) Snapshot(ctx context.Context, to io.Writer) error {
	digest := sha256.New()
	var last []byte
	err := c.withConn(func(conn grpc.ClientConnInterface) error {
		chunks, err := pb.NewMaintenanceClient(conn).Snapshot(ctx, &pb.SnapshotRequest{})
		if err != nil {
			return err
		}
		for {
			chunk, err := chunks.Recv()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if _, err := io.MultiWriter(to, digest).Write(last); err != nil {
				return err
			}
			last = chunk.GetBlob()
		}
	})
	if err != nil {
		return fmt.Errorf("read etcd's snapshot: %w", err)
	}
	if !bytes.Equal(last, digest.Sum(nil)) {
		return errors.New("etcd's snapshot does not match its digest")
	}
	return nil
}
