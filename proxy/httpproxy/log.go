package httpproxy

import (
	"log/slog"
	"strings"
)

// serverLog takes the lines of net/http. Most are about a client's bad
// handshake or frame, which any peer can cause at will.
type serverLog struct{ logger *slog.Logger }

func (l serverLog) Write(p []byte) (int, error) {
	line := strings.TrimSpace(string(p))
	if strings.HasPrefix(line, "http: panic") || strings.HasPrefix(line, "http2: panic") {
		l.logger.Error("a request panicked", "detail", line)
	} else {
		l.logger.Debug("a client's connection failed", "detail", line)
	}
	return len(p), nil
}
