package tailnet

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"sync"

	"tailscale.com/derp/derpserver"
	"tailscale.com/net/stun"
	"tailscale.com/tailcfg"
	"tailscale.com/types/key"
)

const regionID = 999

// relay is the tailnet's one DERP region, with its STUN server.
type relay struct {
	derpMap  *tailcfg.DERPMap
	derp     *derpserver.Server
	listener *listener
	stun     *net.UDPConn
	serving  sync.WaitGroup
}

// startRelay always serves TLS, because clients speak nothing else to a relay.
// With unverified set they are told not to check its certificate.
func startRelay(addr netip.Addr, config *tls.Config, unverified bool, logf func(string, ...any)) (*relay, error) {
	udp, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr, 0)))
	if err != nil {
		return nil, err
	}
	l, err := listen(addr, config)
	if err != nil {
		return nil, errors.Join(err, udp.Close())
	}
	r := &relay{derp: derpserver.New(key.NewNode(), logf), listener: l, stun: udp}
	r.derpMap = &tailcfg.DERPMap{
		OmitDefaultRegions: true,
		Regions: map[int]*tailcfg.DERPRegion{regionID: {
			RegionID: regionID, RegionCode: "local", RegionName: "Embedded",
			Nodes: []*tailcfg.DERPNode{{
				Name: "local", RegionID: regionID, HostName: addr.String(), IPv4: addr.String(), IPv6: "none",
				DERPPort: int(l.addr().Port()), InsecureForTests: unverified,
				STUNPort: int(r.stunPort()),
				// Makes a client ask even if it sees no interface but loopback.
				STUNTestIP: addr.String(),
			}},
		}},
	}
	mux := http.NewServeMux()
	mux.Handle("/derp", derpserver.Handler(r.derp))
	mux.HandleFunc("/derp/", derpserver.ProbeHandler)
	l.up(mux)
	r.serving.Go(r.serveSTUN)
	return r, nil
}

func (r *relay) stunPort() uint16 {
	return netip.MustParseAddrPort(r.stun.LocalAddr().String()).Port()
}

func (r *relay) serveSTUN() {
	packet := make([]byte, 1500)
	for {
		n, from, err := r.stun.ReadFromUDPAddrPort(packet)
		if err != nil {
			return
		}
		if id, err := stun.ParseBindingRequest(packet[:n]); err == nil {
			_, _ = r.stun.WriteToUDPAddrPort(stun.Response(id, from), from) // the client asks again
		}
	}
}

func (r *relay) close() error {
	r.listener.close()
	err := errors.Join(r.derp.Close(), r.stun.Close())
	r.serving.Wait()
	return err
}
