//go:build e2e

package main

import (
	"context"
	"errors"
	"log"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/retry"
)

var errHeld = errors.New("another node holds the Lease")

// election keeps the rules of client-go's, which kube-vip uses.
type election struct {
	conn                      *api.Conn
	ref                       sdk.Ref
	self                      string
	duration, deadline, retry time.Duration

	seen   string
	seenAt time.Time
}

func (e *election) acquire(ctx context.Context) bool {
	for {
		err := e.write(ctx, e.self, time.Now().Add(e.deadline))
		if err == nil {
			return true
		}
		if !errors.Is(err, errHeld) {
			log.Print(err)
		}
		if retry.Sleep(ctx, e.retry) != nil {
			return false
		}
	}
}

// keepRenewing returns when the renewals have failed for too long.
func (e *election) keepRenewing(ctx context.Context) (err error) {
	for giveUp := time.Now().Add(e.retry + e.deadline); time.Now().Before(giveUp); {
		if retry.Sleep(ctx, e.retry) != nil {
			return nil
		}
		if err = e.write(ctx, e.self, giveUp); err == nil {
			giveUp = time.Now().Add(e.retry + e.deadline)
		}
	}
	return err
}

func (e *election) release(ctx context.Context) error {
	return e.write(ctx, "", time.Now().Add(e.deadline))
}

func (e *election) write(ctx context.Context, holder string, by time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, by)
	defer cancel()
	spec := sdk.Object{
		"holderIdentity": holder, "renewTime": metav1.NowMicro().UTC().Format(metav1.RFC3339Micro),
		"leaseDurationSeconds": int(e.duration.Seconds()),
	}
	lease, err := e.conn.Get(ctx, e.ref)
	if errors.Is(err, sdk.ErrNotFound) {
		metadata := sdk.Object{"namespace": e.ref.Namespace, "name": e.ref.Name}
		_, err = e.conn.Create(ctx,
			sdk.Object{"apiVersion": e.ref.APIVersion, "kind": e.ref.Kind, "metadata": metadata, "spec": spec},
			api.Write{Manager: "kube-vip"})
		return err
	} else if err != nil {
		return err
	}
	if version := lease.String("metadata", "resourceVersion"); version != e.seen {
		e.seen, e.seenAt = version, time.Now()
	}
	if now := lease.String("spec", "holderIdentity"); now != "" && now != e.self && time.Since(e.seenAt) < e.duration {
		return errHeld
	}
	lease["spec"] = spec
	_, err = e.conn.Update(ctx, lease, "kube-vip")
	return err
}
