package protocol

import (
	"testing"
	"time"
)

func TestOnlyTheBootThatWasTakenOverIsRefused(t *testing.T) {
	for boot, want := range map[string]bool{"taken over": false, "next": true} {
		// The next boot may publish a promise before its taints are lifted.
		promise := &Promise{ID: PromiseID{Boot: boot, Serial: 1}}
		m := New(Start{Self: "a", Run: "run"})
		m.SetRoster(0, Roster{Members: []Member{{Key: "b", Promise: promise, Stage: Marked, StageBoot: "taken over"}}})
		reply := m.Receive(0, Message{
			From: "b", To: "a", Echo: Stamp{Run: "run"}, Ask: &Ask{Promise: promise.ID, Release: true},
		})
		if waived := m.Unsaved() != nil; reply.Answer.Granted != want || waived != want {
			t.Errorf("the boot %q: granted is %t, and waived %t", boot, reply.Answer.Granted, waived)
		}
	}
}

func TestNoPromiseNamesAVoterOnTrial(t *testing.T) {
	for onTrial, want := range map[bool]Action{true: Disarm, false: Arm} {
		members := []Member{{Key: "a", Voter: true}, {Key: "b", Voter: true}, {Key: "c", Voter: true}}
		machines := map[Key]*Machine{}
		for _, member := range members {
			m := New(Start{Self: member.Key, Boot: "boot", Run: "run"})
			m.SetRoster(0, Roster{Members: members, PromiseIn: "boot", OnTrial: onTrial && member.Key == "c"})
			machines[member.Key] = m
		}
		a := machines["a"]
		for _, now := range []time.Duration{0, Period} { // the second ask echoes the first answer
			_, asks := a.Tick(now)
			for _, ask := range asks {
				a.Receive(now, *machines[ask.To].Receive(now, ask))
			}
		}
		if action, _ := a.Tick(2 * Period); action != want || !a.peers["c"].answer.Granted {
			t.Errorf("on trial is %t: the action is %d, and the answer %+v", onTrial, action, a.peers["c"].answer)
		}
	}
}
