package node

import (
	"reflect"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip/seqnum"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
)

const (
	// probeSlack is added to two round trips to give the shortened timeout.
	probeSlack = 4 * time.Millisecond
	// shortTimeouts is how many in a row are followed by another short one.
	shortTimeouts = 2
)

// congestionControl is gVisor's interface of that name. It is called with the endpoint locked.
type congestionControl interface {
	HandleLossDetected()
	HandleRTOExpired()
	Update(packetsAcked int, rtt time.Duration)
	PostRecovery()
}

// lossRecovery adds to gVisor's congestion control two things that Linux has. Neither changes
// anything for a connection that has never retransmitted.
//
// It stands in for a tail loss probe, which gVisor has only as a part of RACK, and tsnet turns
// that off as unreliable. Without one, a sender waits for 200 ms whenever the end of a flight,
// its one acknowledgement or a retransmission is lost. So the timeout is shortened, but only
// while there is data to send: a peer may delay its acknowledgement of a short answer.
//
// And it undoes a slowdown for packets that were only late (RFC 4015). gVisor detects that
// case, and does nothing about it.
type lossRecovery struct {
	congestionControl
	sender  *tcp.TCPSenderState
	minRTO  *time.Duration
	retries *uint32
	// spurious is gVisor's finding. Without timestamps it is true of every loss.
	spurious   *bool
	timestamps bool
	// unsent is the sender's pointer to the next segment that it has to send.
	unsent **tcpSegment

	lossy bool
	// timeouts counts those since the last acknowledgement.
	timeouts int
	// before is what the last slowdown changed, until the next acknowledgement outside recovery.
	before *congestionState
}

type congestionState struct {
	window, threshold int
	unacknowledged    seqnum.Value
}

// improveLossRecovery puts a lossRecovery before the congestion control of e.
func improveLossRecovery(e *tcp.Endpoint) {
	e.LockUser()
	defer e.UnlockUser()
	if state := e.EndpointState(); state == tcp.StateClose || state == tcp.StateError {
		return
	}
	sender := *private.sender.of(e)
	control := private.congestionControl.of(sender).Elem()
	control.Set(reflect.ValueOf(&lossRecovery{
		congestionControl: control.Interface().(congestionControl),
		sender:            private.senderState.of(sender),
		minRTO:            private.minRTO.of(sender),
		spurious:          private.spuriousRecovery.of(sender),
		retries:           private.maxRetries.of(sender),
		timestamps:        e.SendTSOk,
		unsent:            private.nextSegment.of(sender),
	}))
}

func (r *lossRecovery) HandleLossDetected() {
	r.remember()
	r.congestionControl.HandleLossDetected()
	r.lossy = true
	// The short timeouts must not make gVisor give up earlier.
	*r.retries = maxRetries + shortTimeouts + 1
	r.shortenTimeout()
}

func (r *lossRecovery) HandleRTOExpired() {
	r.remember()
	// The acknowledgement of a lone packet may only be delayed, which is no sign of congestion.
	probe := r.timeouts == 0 && *r.minRTO < tcp.MinRTO && r.sender.Outstanding <= 1
	if !probe {
		r.congestionControl.HandleRTOExpired()
	}
	r.timeouts++
	if r.timeouts > shortTimeouts {
		r.restoreTimeout()
	}
}

func (r *lossRecovery) Update(packetsAcked int, rtt time.Duration) {
	if r.before != nil && r.timestamps && *r.spurious {
		packetsAcked = r.undo(packetsAcked)
	}
	r.before = nil
	r.timeouts = 0
	r.congestionControl.Update(packetsAcked, rtt)
	switch {
	case !r.lossy:
	case r.sender.SndUna == r.sender.SndNxt && *r.unsent == nil:
		r.restoreTimeout()
	default:
		r.shortenTimeout()
	}
}

func (r *lossRecovery) remember() {
	r.before = &congestionState{window: r.sender.SndCwnd, threshold: r.sender.Ssthresh, unacknowledged: r.sender.SndUna}
}

// undo returns the number of packets by which the window may grow.
func (r *lossRecovery) undo(packetsAcked int) int {
	if r.timeouts > 0 {
		// gVisor is about to send the whole flight again, so the window has to grow back slowly.
		r.sender.Ssthresh = max(r.sender.Ssthresh, r.before.window)
		return packetsAcked
	}
	r.sender.SndCwnd = r.before.window
	r.sender.Ssthresh = r.before.threshold
	return int(r.before.unacknowledged.Size(r.sender.SndUna)) / r.sender.MaxPayloadSize
}

func (r *lossRecovery) shortenTimeout() {
	rtt := r.sender.RTTState
	*r.minRTO = min(2*rtt.SRTT+probeSlack, tcp.MinRTO)
	r.sender.RTO = max(*r.minRTO, rtt.SRTT+4*rtt.RTTVar)
}

func (r *lossRecovery) restoreTimeout() {
	*r.minRTO = tcp.MinRTO
	r.sender.RTO = max(r.sender.RTO, tcp.MinRTO)
}
