package node

import (
	"testing"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
)

type idleControl struct{}

func (idleControl) HandleLossDetected()       {}
func (idleControl) HandleRTOExpired()         {}
func (idleControl) Update(int, time.Duration) {}
func (idleControl) PostRecovery()             {}

func TestTheTimeoutIsShortOnlyWhileALossyConnectionSends(t *testing.T) {
	sender := &tcp.TCPSenderState{SndNxt: 1000, RTO: tcp.MinRTO}
	sender.RTTState.SRTT = 10 * time.Millisecond
	r := &lossRecovery{
		congestionControl: idleControl{}, sender: sender,
		minRTO: new(tcp.MinRTO), retries: new(uint32), spurious: new(false),
		unsent: new(*tcpSegment),
	}
	const short = 20*time.Millisecond + probeSlack
	acknowledge := func() { r.Update(1, 0) }
	for _, step := range []struct {
		name string
		take func()
		want time.Duration
	}{
		{"before any loss", acknowledge, tcp.MinRTO},
		{"after a loss", r.HandleLossDetected, short},
		{"after a timeout", r.HandleRTOExpired, short},
		{"after a second", r.HandleRTOExpired, short},
		{"after a third", r.HandleRTOExpired, tcp.MinRTO},
		{"when the peer is back", acknowledge, short},
		{"when all is acknowledged", func() {
			sender.SndUna = sender.SndNxt
			acknowledge()
		}, tcp.MinRTO},
	} {
		step.take()
		if sender.RTO != step.want || *r.minRTO != step.want {
			t.Errorf("%s: the timeout is %v and at least %v, want %v", step.name, sender.RTO, *r.minRTO, step.want)
		}
	}
}

func TestWithoutTimestampsNoSlowdownIsUndone(t *testing.T) {
	sender := &tcp.TCPSenderState{SndCwnd: 100, MaxPayloadSize: 1000}
	r := &lossRecovery{
		congestionControl: idleControl{}, sender: sender,
		minRTO: new(tcp.MinRTO), retries: new(uint32), spurious: new(true), unsent: new(*tcpSegment),
	}
	r.HandleLossDetected()
	sender.SndCwnd = 50
	r.Update(1, 0)
	if sender.SndCwnd != 50 {
		t.Errorf("the window is %d", sender.SndCwnd)
	}
}
