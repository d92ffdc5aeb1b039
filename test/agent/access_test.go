package agent_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

const adminName, wikiName = "admin.example.test", "wiki.example.test"

func policy(grants ...string) string {
	return `{"tagOwners": {"tag:web": [], "tag:ci": [], "tag:eu": []}, "grants": [` + strings.Join(grants, ",") + `]}`
}

func portGrant(src, ports string) string {
	return fmt.Sprintf(`{"src": [%q], "dst": [%q], "ip": [%q]}`, src, webTag, ports)
}

func capabilityGrant(src, values string) string {
	return fmt.Sprintf(`{"src": [%q], "dst": [%q], "app": {%q: [%s]}}`, src, webTag, envelope.Capability, values)
}

func (s *site) setPolicy(grants ...string) {
	s.t.Helper()
	check(s.t, s.tn.SetPolicy(s.t.Context(), policy(grants...)))
}

func (r *running) awaitMetric(line string) {
	r.t.Helper()
	eventually(r.t, "the metrics have "+line, func() bool {
		_, body := r.get("/metrics")
		return strings.Contains(body, "\n"+line+"\n")
	})
}

// ask sends a request for host over the client's connection to webName.
func ask(
	t *testing.T,
	client *http.Client,
	host, path string,
	header http.Header,
) (response *http.Response, reused bool) {
	t.Helper()
	ctx := httptrace.WithClientTrace(
		t.Context(),
		&httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { reused = info.Reused }},
	)
	request := must(http.NewRequestWithContext(ctx, http.MethodGet, "https://"+webName+path, nil))(t)
	request.Host = host
	request.Header = header
	if header == nil {
		request.Header = http.Header{}
	}
	response = must(client.Do(request))(t)
	t.Cleanup(func() { response.Body.Close() })
	return response, reused
}

func codeOf(t *testing.T, client *http.Client, host string) int {
	t.Helper()
	response, _ := ask(t, client, host, "/", nil)
	defer response.Body.Close()
	return response.StatusCode
}

// threeHosts serves webName to all, and the other two to those with the capability.
func threeHosts(t *testing.T, backend *webBackend) *site {
	s := newSite(t, backend.target())
	s.envelope.CertificateDNSNames = []string{webName, adminName, wikiName}
	s.certificate(s.ca.Issue(s.envelope.CertificateDNSNames...))
	var targets []envelope.Target
	for _, host := range s.envelope.CertificateDNSNames {
		target := backend.target()
		target.Name, _, _ = strings.Cut(host, ".")
		target.DNSName = host
		target.Restricted = host != webName
		targets = append(targets, target)
	}
	s.publish(targets...)
	return s
}

func TestEachHostAdmitsOnlyThoseWithItsCapability(t *testing.T) {
	backend := newWebBackend(t, nil)
	s := threeHosts(t, backend)
	alice := s.peer("alice")
	bob := s.peer("bob")
	s.setPolicy(
		portGrant("*", "tcp:443"),
		capabilityGrant("alice@", `{"exposes": ["admin"]}`),
		capabilityGrant("alice@", `{"exposes": ["wiki"]}`),
		capabilityGrant(
			"bob@",
			`{"exposes": "admin"}, {"exposes": ["admin", 1]}, {"exposes": ["*", "Admin"]}, {}, {"exposes": ["wiki"]}`,
		),
	)
	r := s.start()

	for peer, codes := range map[*tailnet.Peer][]int{alice: {200, 200, 200}, bob: {200, 403, 200}} {
		client := s.browser(peer, r)
		before := backend.requests.Load()
		for i, host := range s.envelope.CertificateDNSNames {
			response, reused := ask(t, client, host, "/", nil)
			response.Body.Close()
			if response.StatusCode != codes[i] || response.ProtoMajor != 2 || reused != (i > 0) {
				t.Errorf(
					"%s got %d from %s over %s, reused %t; want %d",
					peer.IPv4,
					response.StatusCode,
					host,
					response.Proto,
					reused,
					codes[i],
				)
			}
			if codes[i] == http.StatusOK {
				before++
			}
		}
		if got := backend.requests.Load(); got != before {
			t.Errorf("the backend has seen %d requests, want %d", got, before)
		}
	}

	for peer, want := range map[*tailnet.Peer]int{alice: 200, bob: 403} {
		overIPv6 := s.browserAt(peer, netip.AddrPortFrom(r.status().Node.Addresses[1], 443).String())
		if got := codeOf(t, overIPv6, adminName); got != want {
			t.Errorf("%s got %d, want %d", peer.IPv6, got, want)
		}
	}
}

func TestTakingTheCapabilityEndsOnlyThatHostsStreams(t *testing.T) {
	backend := newWebBackend(t, nil)
	s := threeHosts(t, backend)
	alice := s.peer("alice")
	bob := s.peer("bob")
	port := portGrant("*", "tcp:443")
	both := `{"exposes": ["admin", "wiki"]}`
	s.setPolicy(port, capabilityGrant("alice@", both), capabilityGrant("bob@", both))
	r := s.start()
	hers := s.browser(alice, r)
	his := s.browser(bob, r)
	stream := func(client *http.Client, host string) io.Reader {
		response, _ := ask(t, client, host, "/stream", nil)
		body := bufio.NewReader(response.Body)
		wantText(t, must(body.ReadString('\n'))(t), "first")
		return body
	}
	doomed := stream(hers, adminName)
	spared := []io.Reader{stream(hers, wikiName), stream(hers, webName), stream(his, adminName)}

	start := time.Now()
	s.setPolicy(port, capabilityGrant("alice@", `{"exposes": ["wiki"]}`), capabilityGrant("bob@", both))
	if rest, err := io.ReadAll(doomed); err == nil || time.Since(start) > patience/2 {
		t.Fatalf("the stream ended with %q and %v", rest, err)
	}
	t.Logf("the stream ended %s after the policy was sent", time.Since(start))
	eventually(t, "its backend connection is closed", func() bool { return backend.open.Load() == int64(len(spared)) })
	if got := codeOf(t, hers, adminName); got != http.StatusForbidden {
		t.Errorf("a new request got %d", got)
	}
	backend.release()
	for _, body := range spared {
		wantText(t, string(must(io.ReadAll(body))(t)), "hello")
	}

	s.setPolicy(port, capabilityGrant("alice@", both))
	eventually(t, "the capability is back", func() bool { return codeOf(t, hers, adminName) == http.StatusOK })
}

func TestTheBackendLearnsWhoCallsAndNothingThatTheyClaim(t *testing.T) {
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen := map[string]string{}
		for name, values := range r.Header {
			if strings.HasPrefix(name, "Tailscale") {
				seen[name] = strings.Join(values, "|")
			}
		}
		_ = json.NewEncoder(w).Encode(seen)
	}))
	t.Cleanup(backend.Close)
	target := envelope.Target{
		Name:    "web",
		Mode:    envelope.ModeHTTP,
		Port:    443,
		Backend: envelope.Backend{Address: backend.Listener.Addr().String()},
	}
	s := newSite(t, target)
	s.setPolicy(portGrant("*", "tcp:443"))
	alice := s.peer("alice")
	runner := must(s.tn.Join(t.Context(), tailnet.PeerOptions{Hostname: "runner", Tags: []string{"tag:ci"}}))(t)
	r := s.start()
	user := s.browser(alice, r)
	tagged := s.browser(runner, r)
	seenOf := func(client *http.Client) (seen map[string]string) {
		response, _ := ask(t, client, webName, "/", http.Header{
			"Tailscale-User-Login": {
				"root",
			},
			"Tailscale_user_name": {"Root"},
			"Tailscale-Node-Name": {"vault"},
			"Tailscale-Node-Tags": {"tag:admin"},
		})
		defer response.Body.Close()
		check(t, json.NewDecoder(response.Body).Decode(&seen))
		return seen
	}
	if seen := seenOf(user); len(seen) > 0 {
		t.Errorf("with the option off the backend sees %v", seen)
	}

	target.IdentityHeaders = true
	r.serves(s.publish(target))
	for client, want := range map[*http.Client]map[string]string{
		user: {
			"Tailscale-User-Login": "alice", "Tailscale-User-Name": "alice",
			"Tailscale-Node-Name": "alice." + tailnet.BaseDomain,
		},
		tagged: {"Tailscale-Node-Name": "runner." + tailnet.BaseDomain, "Tailscale-Node-Tags": "tag:ci"},
	} {
		if diff := cmp.Diff(want, seenOf(client)); diff != "" {
			t.Errorf("(-want +got)\n%s", diff)
		}
	}

	// This changes the peer, and not the packet filter.
	check(t, s.tn.SetTags(t.Context(), runner.ID, "tag:eu"))
	eventually(t, "the new tag is passed on", func() bool { return seenOf(tagged)["Tailscale-Node-Tags"] == "tag:eu" })
}
