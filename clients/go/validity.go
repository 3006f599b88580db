package sidelock

import (
	"time"

	pb "sidelock.invalid/sidelock/sidelockv1"
)

const (
	// Allows for clocks that are read a moment apart or drift, at this cost in validity.
	clockSlack = 5 * time.Millisecond
	// The most validity that a new hold gives up to save a KeepAlive.
	looseStart = 100 * time.Millisecond
)

// A validity works out until when a hold may be trusted, on the monotonic clock.
//
// The sidecar's wall clock may differ from ours, and a grant may have sat in a buffer. But a grant
// that answers a request was sent after that request. This ties one reading of the sidecar's clock
// to a moment of ours that is no later, and renewals are dated from that pair.
type validity struct {
	deadline     time.Time
	ours, theirs time.Time
}

// answered takes a grant that answers a request sent at asked.
func (v *validity) answered(grant *pb.Grant, asked time.Time) {
	// Keep the old pair only if it is both tighter and still possible.
	if sent := v.dateOf(grant); v.ours.IsZero() || sent.Before(asked) || sent.After(time.Now()) {
		v.ours, v.theirs = asked.Add(-clockSlack), sendTime(grant)
	}
	v.extend(asked, grant)
}

// renewed takes a grant that came unasked. It reports a date that a step of the sidecar's clock
// may have spoilt, which only a new request can settle.
func (v *validity) renewed(grant *pb.Grant) (isDoubtful bool) {
	sent := v.dateOf(grant)
	age := time.Since(sent)
	if age >= 0 {
		v.extend(sent, grant)
	}
	return age < 0 || age > grant.ValidFor.AsDuration()/4
}

func (v *validity) dateOf(grant *pb.Grant) time.Time {
	return v.ours.Add(sendTime(grant).Sub(v.theirs))
}

func (v *validity) extend(sent time.Time, grant *pb.Grant) {
	if until := sent.Add(grant.ValidFor.AsDuration()); until.After(v.deadline) {
		v.deadline = until
	}
}

// overdue is negative while the hold is valid.
func (v *validity) overdue() time.Duration { return time.Since(v.deadline) }

func isPrompt(grant *pb.Grant, asked time.Time) bool {
	return time.Since(asked) < min(grant.ValidFor.AsDuration()/4, looseStart)
}

// sendTime is by the sidecar's clock.
func sendTime(grant *pb.Grant) time.Time {
	return grant.ExpireTime.AsTime().Add(-grant.ValidFor.AsDuration())
}
