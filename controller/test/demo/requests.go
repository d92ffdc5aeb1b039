package demo

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

const (
	// attempt bounds one try at something that is tried again. A fresh try beats TCP's back-off.
	attempt = 2 * time.Second
	// silence is how long nothing must happen to count as nothing: a policy drops packets without a word.
	silence = time.Second
	// answerLimit is how long a backend may take to answer.
	answerLimit = 15 * time.Second
)

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// connect dials until it gets through, since a new policy or route takes a moment to reach every node.
func (v *device) connect(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = until(ctx, patience, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, attempt)
		defer cancel()
		conn, err = v.dial(ctx, network, address)
		return err
	})
	return conn, err
}

var errAnswered = fmt.Errorf("it answered, although the policy does not admit %s", user)

// tryInVain fails if a connection opens.
func (v *device) tryInVain(ctx context.Context, to netip.AddrPort) error {
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	if conn, err := v.peer.Dial(ctx, "tcp", to.String()); err == nil {
		return errors.Join(errAnswered, conn.Close())
	}
	return nil
}

// askInVain fails if the resolver answers.
func (v *device) askInVain(ctx context.Context, r resolver) error {
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	if _, err := v.query(ctx, r.address, r.zones[0], dns.TypeSOA); err == nil {
		return errAnswered
	}
	return nil
}

// ask expects the host's address from the resolver, or an SOA record if the host has no address.
func (v *device) ask(ctx context.Context, r resolver, host plan.Host) (string, error) {
	kind := dns.TypeSOA
	if host.Address.IsValid() {
		kind = dns.TypeA
	}
	var answer *dns.Msg
	if err := until(ctx, patience, func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeout(ctx, silence)
		defer cancel()
		answer, err = v.query(ctx, r.address, host.Name, kind)
		return err
	}); err != nil {
		return "", err
	}
	if len(answer.Answer) == 0 {
		return "", fmt.Errorf("%s: %s with no record", host.Name, dns.RcodeToString[answer.Rcode])
	}
	for _, record := range answer.Answer {
		text := strings.Join(strings.Fields(record.String()), " ")
		if kind != dns.TypeA || strings.HasSuffix(text, " A "+host.Address.String()) {
			return text, nil
		}
	}
	return "", fmt.Errorf("%s, but the node has %s", answer.Answer, host.Address)
}

// get returns the status and the first line of a page. Any status is an answer, but for those
// with which the agent says that it got none.
func get(ctx context.Context, dial dialFunc, roots *x509.CertPool, url string) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	transport := &http.Transport{
		DialContext: dial, TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true,
		TLSHandshakeTimeout: answerLimit, ResponseHeaderTimeout: answerLimit, DisableKeepAlives: true,
	}
	defer transport.CloseIdleConnections()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusBadGateway, http.StatusGatewayTimeout, http.StatusMisdirectedRequest:
		return "", errors.New(response.Status)
	}
	if location := response.Header.Get("Location"); location != "" {
		return response.Status + " to " + location, nil
	}
	// The page may be a stream that never ends, so what has come by then is shown.
	defer time.AfterFunc(attempt, cancel).Stop()
	line, _ := bufio.NewReader(io.LimitReader(response.Body, 200)).ReadString('\n')
	return strings.TrimSuffix(response.Status+": "+strings.TrimSpace(line), ": "), nil
}

// exchange sends a line to the echo service, half-closes, and expects the line back.
func exchange(ctx context.Context, dial dialFunc, address string) (string, error) {
	const message = "hello"
	conn, err := dial(ctx, "tcp", address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	if _, err := io.WriteString(conn, message); err != nil {
		return "", err
	}
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite() // A failure shows in the read.
	}
	answer, err := io.ReadAll(io.LimitReader(conn, 200))
	if err == nil && string(answer) != message {
		err = fmt.Errorf("sent %q, but %q came back", message, answer)
	}
	return fmt.Sprintf("sent %q, and the echo service sent it back", message), err
}

// exchangeOnceRouted is exchange through an egress, which accepts connections before it has a route.
func exchangeOnceRouted(ctx context.Context, listen string) (answer string, err error) {
	err = until(ctx, patience, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, attempt)
		defer cancel()
		answer, err = exchange(ctx, new(net.Dialer).DialContext, listen)
		return err
	})
	return answer, err
}

// knock connects to a real backend and sends nothing, since its protocol is unknown. An agent
// that cannot reach the backend resets the connection.
func knock(ctx context.Context, dial dialFunc, address string) (string, error) {
	conn, err := dial(ctx, "tcp", address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(attempt))
	greeting := make([]byte, 60)
	n, err := conn.Read(greeting)
	switch {
	case n > 0:
		return fmt.Sprintf("connected, and it says %q", greeting[:n]), nil
	case errors.Is(err, io.EOF), os.IsTimeout(err):
		return "connected", nil
	}
	return "", err
}

// reached gives the egress's own word on a target that is a node or a name, which this tailnet may well lack.
func (m *member) reached(ctx context.Context, target string) (string, error) {
	var seen envelope.TargetStatus
	err := m.await(ctx, attempt, func(status *envelope.Status) error {
		seen = targetStatus(status, target)
		if seen.Probe != envelope.ProbeReachable {
			return untriedError{
				fmt.Errorf("not reached, but the demo may have no such host (%s)",
					strings.TrimSuffix(string(seen.Probe)+": "+seen.Message, ": ")),
			}
		}
		return nil
	})
	return fmt.Sprintf("the agent reaches it at %s", seen.Resolved), err
}
