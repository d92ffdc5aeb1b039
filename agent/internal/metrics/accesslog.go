package metrics

import (
	"context"
	"log/slog"
	"net/netip"
	"regexp"
	"strings"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
)

// maxLoggedText bounds each piece of a client's own text in a line.
const maxLoggedText = 1024

// secretsInPath matches a fragment, and a segment's parameters, such as ;jsessionid=.
var secretsInPath = regexp.MustCompile(`;[^/]*|#.*`)

// AccessLog writes a line for each finished request, connection and flow. Its zero value writes none.
type AccessLog struct {
	Logger *slog.Logger
	// Enabled is asked before each line.
	Enabled func() bool
	// Identify is nil if the peers are not on the tailnet.
	Identify access.IdentifyFunc
}

func (l AccessLog) request(r httpproxy.RequestRecord) {
	if l.Logger == nil || !l.Enabled() {
		return
	}
	l.Logger.LogAttrs(context.Background(), slog.LevelInfo, "request",
		slog.String("target", r.Target), slog.String("peer", r.Peer), l.caller(r.Peer), slog.String("proto", r.Proto),
		slog.String("method", clip(r.Method)), slog.String("host", clip(r.Host)),
		slog.String("path", secretsInPath.ReplaceAllString(clip(r.Path), "")),
		slog.Int("status", r.Status), slog.Int64("bytesIn", r.BytesIn), slog.Int64("bytesOut", r.BytesOut),
		slog.Float64("seconds", r.Duration.Seconds()), sourceAttr(r.Source), errorAttr(r.Err))
}

// stream logs a TCP connection or a UDP flow.
func (l AccessLog) stream(message string, r proxy.ConnRecord) {
	if l.Logger == nil || !l.Enabled() {
		return
	}
	l.Logger.LogAttrs(context.Background(), slog.LevelInfo, message,
		slog.String("target", r.Target), slog.String("peer", r.Peer), l.caller(r.Peer), toAttr(r.To),
		slog.Bool("connected", r.Connected), slog.Int64("bytesIn", r.BytesIn), slog.Int64("bytesOut", r.BytesOut),
		slog.Float64("seconds", r.Duration.Seconds()), errorAttr(r.Err))
}

func (l AccessLog) caller(peer string) slog.Attr {
	address, err := netip.ParseAddrPort(peer)
	if err != nil || l.Identify == nil {
		return slog.Attr{}
	}
	return l.Identify(address.Addr().Unmap()).LogAttr()
}

func clip(text string) string { return text[:min(len(text), maxLoggedText)] }

// errorAttr is empty for no error, and handlers leave an empty attribute out.
func errorAttr(err error) slog.Attr {
	if err == nil {
		return slog.Attr{}
	}
	// What an error quotes may be a malformed header or trailer, with a credential in it.
	text, _, _ := strings.Cut(err.Error(), `"`)
	return slog.String("error", clip(strings.TrimRight(text, ": ")))
}

func sourceAttr(source envelope.Source) slog.Attr {
	if source == (envelope.Source{}) {
		return slog.Attr{}
	}
	return slog.String("source", source.String())
}

func toAttr(to netip.AddrPort) slog.Attr {
	if !to.IsValid() {
		return slog.Attr{}
	}
	return slog.String("to", to.String())
}
