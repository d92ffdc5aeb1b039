//go:build e2e

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/test/cluster"
)

const (
	lookupGap = 20 * time.Millisecond
	// resendAfter covers the one answer that may be on its way when a peer changes routers. It is far
	// shorter than the time for which a router that simply stopped would be missed.
	resendAfter = 50 * time.Millisecond
)

func TestMovingARouterToANewImageCostsNoLookup(t *testing.T) {
	t.Parallel()
	p := &routers{routerFixture: startRouter(t, "Delete")}
	p.scale(t, 2)
	peer := p.tn.Peer(t, cluster.Member)
	service := net.JoinHostPort(p.clusterIP(t, p.name+"-dns"), "53")
	kept, err := net.Dial("udp", service)
	check(t, err)
	defer kept.Close()
	clients := map[string]dialFunc{
		"a peer": func(ctx context.Context) (net.Conn, error) {
			return peer.TSNet().Sys().Dialer.Get().NetstackDialUDP(ctx, netip.MustParseAddrPort(dnsAddress+":53"))
		},
		"a client of the Service":          func(context.Context) (net.Conn, error) { return net.Dial("udp", service) },
		"a resolver that keeps its socket": func(context.Context) (net.Conn, error) { return keptOpen{kept}, nil },
	}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	for who, dial := range clients {
		cluster.Eventually(t, "an answer for "+who, func(ctx context.Context) error { return lookUp(ctx, dial) })
		running.Go(func() { keepLookingUp(ctx, t, who, dial) })
	}

	image := p.NewerImage(t)
	p.Kubectl(t, "patch", p.object, "--type=merge", "-p", fmt.Sprintf(`{"spec":{"image":%q}}`, image))
	awaitCondition(t, p.Cluster, "default", p.object, v1alpha1.ConditionWorkloadCurrent,
		v1alpha1.ReasonPodTemplateStale)
	// The primary goes first, so that the routes move twice.
	for _, replica := range []string{"", "--2"} {
		p.Kubectl(t, "-n", cluster.ControllerNamespace, "delete", "pod", p.name+replica+"-0")
		p.WaitReady(t, "default", p.object)
	}
	p.Kubectl(t, "wait", "--for=condition="+v1alpha1.ConditionWorkloadCurrent, "--timeout",
		cluster.Patience.String(), p.object)
}

type keptOpen struct{ net.Conn }

func (keptOpen) Close() error { return nil }

func keepLookingUp(ctx context.Context, t *testing.T, who string, dial dialFunc) {
	var made int
	var slowest time.Duration
	for ; ctx.Err() == nil; time.Sleep(lookupGap) {
		began := time.Now()
		if err := lookUp(context.WithoutCancel(ctx), dial); err != nil {
			t.Errorf("at %s, a lookup of %s failed: %v", began.Format(time.StampMilli), who, err)
		}
		made++
		slowest = max(slowest, time.Since(began))
	}
	measured(t, fmt.Sprintf("the slowest of %d lookups of %s", made, who), slowest)
}

// lookUp sends a query at most twice, and gives a busy machine long to answer either.
func lookUp(ctx context.Context, dial dialFunc) error {
	conn, err := dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	query := new(dns.Msg).SetQuestion(cluster.Zone+".", dns.TypeSOA)
	packed, err := query.Pack()
	if err != nil {
		return err
	}
	for _, wait := range []time.Duration{resendAfter, 5 * time.Second} {
		if _, err := conn.Write(packed); err != nil {
			return err
		}
		_ = conn.SetReadDeadline(time.Now().Add(wait))
		if err = awaitAnswerTo(query, conn); !os.IsTimeout(err) {
			break
		}
	}
	return err
}

// awaitAnswerTo passes over late answers to earlier queries.
func awaitAnswerTo(query *dns.Msg, conn net.Conn) error {
	for packet := make([]byte, dns.MinMsgSize); ; {
		n, err := conn.Read(packet)
		if err != nil {
			return err
		}
		var reply dns.Msg
		if err := reply.Unpack(packet[:n]); err != nil {
			return err
		}
		if reply.Id != query.Id {
			continue
		}
		if len(reply.Answer) == 0 {
			return errors.New(dns.RcodeToString[reply.Rcode])
		}
		return nil
	}
}
