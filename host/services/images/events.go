package images

import (
	"context"
	"strings"
	"time"

	eventtypes "github.com/containerd/containerd/api/events"
	"github.com/containerd/containerd/v2/core/events"
	"github.com/containerd/typeurl/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"keelson.dev/keelson/sdk/private/retry"
)

// topic is something that a Check can have read.
type topic struct {
	kind topicKind
	// name is an image's, or empty for any.
	name string
}

type topicKind int

const (
	connection topicKind = iota
	criReady
	imageRecord
	imageContent
	runningTasks
	containerRecords
)

// probeTopic carries an event from a store to itself.
const probeTopic = "/keelson/subscribed"

// followEvents wakes every reader when containerd comes or goes, and between
// the two those that an event concerns.
func (s *Store) followEvents() {
	for s.awaitConnection(s.life) == nil {
		began := time.Now()
		err := s.followSession()
		if s.life.Err() != nil {
			return
		}
		s.log.Debug("containerd's events ended", "error", err)
		s.storeChanged(connection)
		if time.Since(began) < time.Second {
			_ = retry.Sleep(s.life, 10*shortPoll) // whatever listens there may always refuse us
		}
	}
}

func (s *Store) followSession() error {
	ctx, cancel := context.WithCancel(s.life)
	defer cancel()
	var filters []string
	for _, topics := range []string{
		"/images/", "/tasks/", "/containers/delete", "/content/delete", "/snapshot/remove", probeTopic,
	} {
		filters = append(filters, `namespace=="`+namespace+`",topic~="^`+topics+`"`)
	}
	envelopes, ended := s.client.Subscribe(ctx, filters...)
	s.workers.Go(func() { s.awaitCRI(ctx) })

	// containerd does not confirm a subscription; an event that comes back does.
	// Waking everyone at that point covers all that happened before it.
	probe, backoff := time.After(0), retry.Backoff{First: shortPoll, Max: time.Minute}
	for {
		select {
		case err := <-ended:
			return err
		case <-probe:
			event := &eventtypes.NamespaceUpdate{Name: namespace}
			_ = s.client.EventService().Publish(ctx, probeTopic, event) // sent again below
			probe = time.After(backoff.Next())
		case envelope := <-envelopes:
			if envelope.Topic != probeTopic {
				s.dispatch(envelope)
			} else if probe != nil {
				probe = nil
				s.storeChanged(connection)
			}
		}
	}
}

// awaitCRI covers the time in which containerd answers but CRI is still finding
// its containers again. No event marks the end of it.
func (s *Store) awaitCRI(ctx context.Context) {
	for began := time.Now(); ; {
		err := s.askCRI(ctx)
		if err == nil || status.Code(err) == codes.Unimplemented {
			s.changes.Changed(topic{kind: criReady})
			return
		}
		if retry.Sleep(ctx, min(shortPoll+time.Since(began)/20, time.Second)) != nil {
			return
		}
	}
}

func (s *Store) dispatch(envelope *events.Envelope) {
	event, err := typeurl.UnmarshalAny(envelope.Event)
	if err != nil {
		return // of a type that is newer than this client
	}
	switch event := event.(type) {
	case *eventtypes.ImageCreate:
		s.imageChanged(event.Name)
	case *eventtypes.ImageUpdate:
		s.verified.forget()
		s.imageChanged(event.Name)
	case *eventtypes.ImageDelete:
		s.verified.forget()
		s.imageChanged(event.Name)
	case *eventtypes.ContentDelete:
		s.storeChanged(imageContent)
	case *eventtypes.SnapshotRemove:
		if strings.HasPrefix(event.Key, "sha256:") { // a layer, not a container's own
			s.storeChanged(imageContent)
		}
	case *eventtypes.ContainerDelete:
		s.changes.Changed(topic{kind: containerRecords})
	case *eventtypes.TaskExit:
		if event.ID == event.ContainerID { // not an exec, such as a probe
			s.changes.Changed(topic{kind: runningTasks})
		}
	case *eventtypes.TaskStart, *eventtypes.TaskDelete, *eventtypes.TaskPaused, *eventtypes.TaskResumed:
		s.changes.Changed(topic{kind: runningTasks})
	}
}

func (s *Store) storeChanged(kind topicKind) {
	s.verified.forget()
	s.changes.Changed(topic{kind: kind})
}

func (s *Store) imageChanged(name string) {
	s.changes.ChangedWhere(func(read topic) bool {
		return read.kind == imageRecord && (read.name == "" || read.name == name)
	})
}
