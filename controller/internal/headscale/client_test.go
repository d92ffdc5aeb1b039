package headscale_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/test/pki"
)

// These tests cover servers that misbehave. What Headscale itself answers is
// covered by the contract suite in test/tailnet.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	secret = "0123456789abcdef-_0123456789abcdef"
	apiKey = "hskey-api--8SW1ZMIK_18-" + secret
)

// serve returns a client of the handler, and the number of requests so far.
func serve(t *testing.T, handler http.HandlerFunc) (*headscale.Client, *atomic.Int32) {
	t.Helper()
	requests := new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	return connect(t, headscale.Config{URL: server.URL + "/", APIKey: apiKey, Timeout: time.Minute}), requests
}

func connect(t *testing.T, config headscale.Config) *headscale.Client {
	t.Helper()
	client, err := headscale.New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func failure[T any](_ T, err error) error { return err }

func everyCall(ctx context.Context, c *headscale.Client) map[string]func() error {
	later := time.Now().Add(time.Hour)
	return map[string]func() error{
		"Ping":         func() error { return c.Ping(ctx) },
		"CheckKey":     func() error { return c.CheckKey(ctx) },
		"CreateAPIKey": func() error { return failure(c.CreateAPIKey(ctx, later)) },
		"APIKeys":      func() error { return failure(c.APIKeys(ctx)) },
		"ExpireAPIKey": func() error { return c.ExpireAPIKey(ctx, "abcdefghijkl") },
		"CreatePreAuthKey": func() error {
			return failure(c.CreatePreAuthKey(ctx, headscale.PreAuthKeyRequest{Expiration: later}))
		},
		"PreAuthKeys":      func() error { return failure(c.PreAuthKeys(ctx)) },
		"ExpirePreAuthKey": func() error { return c.ExpirePreAuthKey(ctx, "1") },
		"Nodes":            func() error { return failure(c.Nodes(ctx)) },
		"Node":             func() error { return failure(c.Node(ctx, "1")) },
		"DeleteNode":       func() error { return c.DeleteNode(ctx, "1") },
		"ApproveRoutes":    func() error { return failure(c.ApproveRoutes(ctx, "1", nil)) },
		"Policy":           func() error { return failure(c.Policy(ctx)) },
		"SetPolicy":        func() error { return c.SetPolicy(ctx, "{}") },
		"CheckPolicy":      func() error { return c.CheckPolicy(ctx, "{}") },
	}
}

func TestAStrangersAnswerIsNeverSuccessOrADefiniteError(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{
		"login page":     answer(200, "<html>Sign in</html>"),
		"no body":        answer(200, ""),
		"null":           answer(200, "null"),
		"other JSON":     answer(200, `{"ok": true}`),
		"null fields":    answer(200, `{"nodes": null, "apiKeys": null, "preAuthKeys": null, "policy": null}`),
		"empty items":    answer(200, `{"nodes": [{}], "apiKeys": [{}], "preAuthKeys": [{}], "node": {"id": "2"}}`),
		"cut short":      answer(200, `{"nodes": [`),
		"proxy 404":      answer(404, "node not found, record not found, auth-key not found"),
		"proxy JSON 404": answer(404, `{"code": 404, "message": "node not found"}`),
		"proxy 400":      answer(400, "Client sent an HTTP request to an HTTPS server."),
		"other 500":      answer(500, `{"code": 2, "message": "loading ACL from database: disk I/O error"}`),
	} {
		client, _ := serve(t, handler)
		for call, do := range everyCall(t.Context(), client) {
			err := do()
			if _, ok := errors.AsType[*headscale.Error](err); !ok {
				t.Errorf("%s, %s: error = %v", name, call, err)
			}
			for _, definite := range []error{
				headscale.ErrNotFound, headscale.ErrUnsupported, headscale.ErrPolicyRejected, headscale.ErrFileMode,
			} {
				if errors.Is(err, definite) {
					t.Errorf("%s, %s: %v counts as %q", name, call, err, definite)
				}
			}
		}
	}
}

func TestAnUnreadablePolicyFileIsNotAnAbsentPolicy(t *testing.T) {
	client, _ := serve(t,
		answer(500, `{"code": 2, "message": "reading policy from path \"/etc/acl\": permission denied"}`))
	if _, err := client.Policy(t.Context()); !errors.Is(err, headscale.ErrFileMode) {
		t.Errorf("error = %v, want ErrFileMode", err)
	}
}

func TestEverythingButKeyCreationIsRetried(t *testing.T) {
	for call := range everyCall(t.Context(), nil) {
		t.Run(call, func(t *testing.T) {
			t.Parallel()
			client, requests := serve(t, answer(503, "<html>down</html>"))
			want := int32(3)
			if strings.HasPrefix(call, "Create") {
				want = 1
			}
			if err := everyCall(t.Context(), client)[call](); !errors.Is(err, headscale.ErrUnavailable) ||
				requests.Load() != want {
				t.Errorf("%v after %d requests, want ErrUnavailable after %d", err, requests.Load(), want)
			}
		})
	}
}

func TestABusyDatabaseIsNotARejectedPolicy(t *testing.T) {
	var recovered atomic.Bool
	client, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if recovered.Swap(true) {
			answer(200, `{"policy": "{}"}`)(w, r)
		} else {
			answer(500, `{"code": 2, "message": "setting policy: database is locked"}`)(w, r)
		}
	})
	if err := client.SetPolicy(t.Context(), "{}"); err != nil {
		t.Error(err)
	}
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	client, requests := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "/moved", http.StatusTemporaryRedirect)
	})
	if err := client.CheckKey(t.Context()); err == nil || !strings.Contains(err.Error(), "/moved") ||
		requests.Load() != 1 {
		t.Errorf("%v after %d requests", err, requests.Load())
	}
}

func TestAStalledServerTimesOut(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	defer server.Close()
	err := connect(t, headscale.Config{URL: server.URL, Timeout: 50 * time.Millisecond}).Ping(t.Context())
	if !errors.Is(err, headscale.ErrUnavailable) || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("error = %v", err)
	}
}

func TestAnEndlessAnswerIsCutOff(t *testing.T) {
	for status, want := range map[int]string{200: "larger than", 400: "xxx…"} {
		client, _ := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			chunk := bytes.Repeat([]byte("x"), 1<<20)
			for range 100 {
				if _, err := w.Write(chunk); err != nil {
					return
				}
			}
		})
		if _, err := client.Nodes(t.Context()); err == nil || !strings.Contains(err.Error(), want) ||
			len(err.Error()) > 2000 {
			t.Errorf("status %d: error = %.100v", status, err)
		}
	}
}

func TestAnAnswerThatWouldSwellIsRefusedBeforeItIsDecoded(t *testing.T) {
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		want    string
	}{
		"empty nodes": {answer(200, `{"nodes":[`+strings.Repeat("{},", 70_000)+`{}]}`), "more than 65536 entries"},
		"one node":    {answer(200, `{"nodes":[{"tags":[`+strings.Repeat(`0,`, 2_700_000)+`0]}]}`), "2621440 values"},
		"announced": {
			func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "1000000000") },
			"larger than 64 MiB",
		},
	} {
		client, requests := serve(t, c.handler)
		if _, err := client.Nodes(t.Context()); err == nil || !strings.Contains(err.Error(), c.want) ||
			requests.Load() != 1 {
			t.Errorf("%s: error = %v after %d requests", name, err, requests.Load())
		}
	}
	// What is in a string counts for nothing.
	client, _ := serve(t, answer(200, `{"policy":"\"`+strings.Repeat(",{", 70_000)+`"}`))
	if _, err := client.Policy(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestOnlyTheGivenCAIsTrusted(t *testing.T) {
	ca := pki.NewCA("private")
	server := httptest.NewUnstartedServer(answer(200, `{"status": "pass"}`))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Issue("127.0.0.1").TLS}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	ping := func(bundle []byte) error {
		return connect(t, headscale.Config{URL: server.URL, CAPEM: bundle}).Ping(t.Context())
	}
	if err := ping([]byte("\uFEFF" + strings.ReplaceAll(string(ca.PEM()), "\n", "\r\n"))); err != nil {
		t.Errorf("a bundle saved on Windows: %v", err)
	}
	if err := ping(fmt.Appendf(nil, "\uFEFF%s\uFEFF%s", pki.NewCA("outgoing").PEM(), ca.PEM())); err != nil {
		t.Errorf("two such files, joined: %v", err)
	}
	for _, bundle := range [][]byte{nil, pki.NewCA("other").PEM()} {
		if err := ping(bundle); !errors.Is(err, headscale.ErrUnavailable) ||
			!strings.Contains(err.Error(), "certificate") {
			t.Errorf("error = %v, want one about the certificate", err)
		}
	}
}

func TestBadInputIsRefusedBeforeAnyRequest(t *testing.T) {
	client, requests := serve(t, answer(200, "{}"))
	ctx := t.Context()
	for name, err := range map[string]error{
		"empty policy":   client.SetPolicy(ctx, ""),
		"blank policy":   client.CheckPolicy(ctx, " \n"),
		"not UTF-8":      client.SetPolicy(ctx, "{} // \xff"),
		"no id":          client.DeleteNode(ctx, ""),
		"path as id":     failure(client.Node(ctx, "../user/1")),
		"key as id":      client.ExpirePreAuthKey(ctx, apiKey),
		"key as prefix":  client.ExpireAPIKey(ctx, apiKey),
		"zero route":     failure(client.ApproveRoutes(ctx, "1", []netip.Prefix{{}})),
		"eternal key":    failure(client.CreateAPIKey(ctx, time.Time{})),
		"eternal invite": failure(client.CreatePreAuthKey(ctx, headscale.PreAuthKeyRequest{Tags: []string{"tag:a"}})),
		"name as user": failure(client.CreatePreAuthKey(ctx, headscale.PreAuthKeyRequest{
			User:       "demo",
			Expiration: time.Now(),
		})),
		"no key":    client.WithKey("").CheckKey(ctx),
		"two lines": client.WithKey(apiKey + "\nX: y").CheckKey(ctx),
	} {
		if err == nil || strings.Contains(err.Error(), secret) {
			t.Errorf("%s: error = %v", name, err)
		}
	}
	if n := requests.Load(); n != 0 {
		t.Errorf("%d requests were sent", n)
	}
	for _, config := range []headscale.Config{
		{}, {URL: "hs.test"}, {URL: "ftp://hs.test"}, {URL: "https://me:" + secret + "@hs.test"},
		{URL: "https://hs.test?a"},
		{URL: "https://hs.test", CAPEM: []byte("not PEM")}, {URL: "https://hs.test", Timeout: -1},
	} {
		if _, err := headscale.New(config); err == nil || strings.Contains(err.Error(), secret) {
			t.Errorf("%v: error = %v", config, err)
		}
	}
}

func TestTheKeyIsSentCleanAndOnlyWhereNeeded(t *testing.T) {
	sent := make(chan string, 1)
	client, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		sent <- r.Header.Get("Authorization")
		answer(200, `{"status": "pass", "databaseConnectivity": true}`)(w, r)
	})
	for want, call := range map[string]func(context.Context) error{
		"":                 client.Ping,
		"Bearer other":     client.WithKey("\uFEFFother\r\n").CheckKey,
		"Bearer " + apiKey: client.CheckKey,
	} {
		if err := call(t.Context()); err != nil {
			t.Fatal(err)
		}
		if got := <-sent; got != want {
			t.Errorf("sent %q, want %q", got, want)
		}
	}
}

func TestSecretsAreNeverPrinted(t *testing.T) {
	client, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		answer(400, "bad header\n"+r.Header.Get("Authorization"))(w, r)
	})
	key := headscale.PreAuthKey{ID: "1", Secret: secret}
	var out bytes.Buffer
	for _, value := range []any{
		key, &key, []headscale.PreAuthKey{key}, headscale.Config{APIKey: apiKey}, client,
		client.CheckKey(t.Context()), client.WithKey("abcdefg." + secret).CheckKey(t.Context()),
	} {
		fmt.Fprintf(&out, "%v %+v %#v\n", value, value, value)
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "value", value)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", value)
	}
	if strings.Contains(out.String(), secret) || strings.Contains(out.String(), "header\n") {
		t.Error(out.String())
	}
}

func TestPrefixes(t *testing.T) {
	for key, want := range map[string]string{
		apiKey: "-8SW1ZMIK_18", apiKey + "\n": "-8SW1ZMIK_18", "abcdefg." + secret: "abcdefg",
		"": "", "hskey-api-short": "", "hskey-auth-abcdefghijkl-" + secret: "", secret: "",
	} {
		if got, err := headscale.APIKeyPrefix(key); got != want || (err == nil) != (want != "") {
			t.Errorf("APIKeyPrefix(%q) = %q, %v; want %q", key, got, err, want)
		}
	}
	// A server that has been upgraded still lists keys of the older form, pre-auth keys whole.
	client, _ := serve(t, answer(200,
		`{"apiKeys": [{"id": "1", "prefix": "abcdefg***"}], "preAuthKeys": [{"id": "1", "key": "`+secret+`"}]}`))
	if keys, err := client.APIKeys(t.Context()); err != nil || keys[0].Prefix != "abcdefg" {
		t.Errorf("APIKeys = %v, %v", keys, err)
	}
	if keys, err := client.PreAuthKeys(t.Context()); err != nil || keys[0].Prefix+keys[0].Secret != "" {
		t.Errorf("PreAuthKeys = %v, %v", keys, err)
	}
}
