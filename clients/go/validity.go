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

var started = time.Now()

// A validity works out until when a hold may be trusted, by [uptime].
//
// The sidecar's wall clock may differ from ours, and a grant may have sat in a buffer. But a grant
// that answers a request was sent after that request. This ties one reading of the sidecar's clock
// to a moment of ours that is no later, and renewals are dated from that pair.
type validity struct {
	deadline, ours time.Duration
	theirs         time.Time
}

// answered takes a grant that answers a request sent at asked.
func (v *validity) answered(grant *pb.Grant, asked time.Duration) {
	// Keep the old pair only if it is both tighter and still possible.
	if sent := v.dateOf(grant); v.theirs.IsZero() || sent < asked || sent > uptime() {
		v.ours, v.theirs = asked-clockSlack, sendTime(grant)
	}
	v.extend(asked, grant)
}

// renewed takes a grant that came unasked. It reports a date that a step of the sidecar's clock
// may have spoilt, which only a new request can settle.
func (v *validity) renewed(grant *pb.Grant) (isDoubtful bool) {
	sent := v.dateOf(grant)
	age := uptime() - sent
	if age >= 0 {
		v.extend(sent, grant)
	}
	return age < 0 || age > grant.ValidFor.AsDuration()/4
}

func (v *validity) dateOf(grant *pb.Grant) time.Duration {
	return v.ours + sendTime(grant).Sub(v.theirs)
}

func (v *validity) extend(sent time.Duration, grant *pb.Grant) {
	v.deadline = max(v.deadline, sent+grant.ValidFor.AsDuration())
}

// overdue is negative while the hold is valid.
func (v *validity) overdue() time.Duration { return uptime() - v.deadline }

func isPrompt(grant *pb.Grant, asked time.Duration) bool {
	return uptime()-asked < min(grant.ValidFor.AsDuration()/4, looseStart)
}

// sendTime is by the sidecar's clock.
func sendTime(grant *pb.Grant) time.Time {
	return grant.ExpireTime.AsTime().Add(-grant.ValidFor.AsDuration())
}
