package tailnet

import (
	"reflect"

	gvisor "gvisor.dev/gvisor/pkg/tcpip/stack/gro"
	"tailscale.com/ipn/ipnext"
	"tailscale.com/net/packet"
	"tailscale.com/net/tstun"
	"tailscale.com/types/logger"
	"tailscale.com/wgengine/filter"
	"tailscale.com/wgengine/netstack/gro"
)

// This works round a fault in how gVisor joins received TCP segments, for every tsnet node of the process.
//
// gVisor holds a segment for each flow, in eight buckets, and at the end of a
// batch delivers only the first of each bucket. tsnet then puts the rest in a
// pool that the whole process shares. They arrive with some later batch, or
// never, or at another node of the process, which answers with a reset.
//
// The constructor runs inside tsnet's Start, before any packet flows.
func init() {
	ipnext.RegisterExtension(
		"tailmoor-coalescing",
		func(_ logger.Logf, b ipnext.SafeBackend) (ipnext.Extension, error) {
			if tun, ok := b.Sys().Tun.GetOK(); ok {
				flushEveryFlow(tun)
			}
			return nil, ipnext.SkipExtension
		},
	)
}

// flushEveryFlow makes the netstack behind tun get every segment with its own batch. No
// packet may be flowing yet. It panics if an upgrade has moved what it reads.
func flushEveryFlow(tun *tstun.Wrapper) {
	inner, _ := reflect.TypeFor[gro.GRO]().FieldByName("gro")
	buckets, _ := reflect.TypeFor[gvisor.GRO]().FieldByName("buckets")
	if inner.Type != reflect.TypeFor[gvisor.GRO]() || buckets.Type == nil {
		panic("coalescing: this version of tsnet holds segments elsewhere")
	}
	count, ok := buckets.Type.Elem().FieldByName("count")
	if !ok {
		panic("coalescing: this version of gVisor counts held segments elsewhere")
	}
	hasBacklog := func(held *gvisor.GRO) bool {
		all := reflect.ValueOf(held).Elem().FieldByIndex(buckets.Index)
		for i := range all.Len() {
			if all.Index(i).FieldByIndex(count.Index).Int() > 1 {
				return true
			}
		}
		return false
	}
	next := tun.PostFilterPacketInboundFromWireGuard
	tun.PostFilterPacketInboundFromWireGuard = func(
		p *packet.Parsed, w *tstun.Wrapper, g *gro.GRO,
	) (filter.Response, *gro.GRO) {
		response, g := next(p, w, g)
		if g != nil {
			// The outer Flush would give g back to the pool.
			held := (*gvisor.GRO)(reflect.ValueOf(g).Elem().FieldByIndex(inner.Index).Addr().UnsafePointer())
			for hasBacklog(held) {
				held.Flush()
			}
		}
		return response, g
	}
}
