package tailnet_test

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/tailmoor/tailmoor/controller/test/headscale"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

func observedClient(t *testing.T, tn *tailnet.Tailnet) *headscale.Client {
	client := must(headscale.New(headscale.Config{
		URL:     tn.URL,
		APIKey:  tn.APIKey,
		CAPEM:   tn.CAPEM,
		Timeout: time.Minute,
	}))(t)
	t.Cleanup(client.Close)
	return client
}

func TestFaultsHitOnlyTheChosenCalls(t *testing.T) {
	tn := start(t, tailnet.Options{})
	ctx := t.Context()
	client := observedClient(t, tn)
	tn.Inject(tailnet.Fault{Method: http.MethodDelete, Path: "/api/v1/node/*", Times: 1})
	check(t, tn.Client.DeleteNode(ctx, "6"))
	check(t, client.Ping(ctx))
	check(t, client.DeleteNode(ctx, "7"))
	deletion := tailnet.Call{Method: http.MethodDelete, Path: "/api/v1/node/7"}
	got, want := tn.Calls(), []tailnet.Call{{Method: http.MethodGet, Path: "/health"}, deletion, deletion}
	if !slices.Equal(got, want) {
		t.Errorf("calls = %v, want %v", got, want)
	}

	tn.ResetCalls()
	lift := tn.Inject(tailnet.Fault{Status: http.StatusUnauthorized})
	if err := client.CheckKey(ctx); !errors.Is(err, headscale.ErrUnauthorized) || tn.CountCalls("", "") != 1 {
		t.Errorf("%v after %v", err, tn.Calls())
	}
	lift()
	check(t, client.CheckKey(ctx))
}

func TestKeyWhoseAnswerWasLostIsFoundByItsExpiration(t *testing.T) {
	tn := start(t, tailnet.Options{})
	expiration := exactExpiration()
	tn.Inject(tailnet.Fault{Method: http.MethodPost, AfterEffect: true})
	_, err := observedClient(t, tn).CreatePreAuthKey(t.Context(), headscale.PreAuthKeyRequest{
		Tags:       []string{"tag:a"},
		Expiration: expiration,
	})
	keys := must(tn.Client.PreAuthKeys(t.Context()))(t)
	if !errors.Is(err, headscale.ErrUnavailable) || len(keys) != 1 || !keys[0].Expiration.Equal(expiration) {
		t.Errorf("%v, with keys %v; want ErrUnavailable and exactly one key", err, keys)
	}
}

func TestHungCallEnds(t *testing.T) {
	tn := start(t, tailnet.Options{})
	client := observedClient(t, tn)
	hang := func(ctx context.Context, end func(lift func())) error {
		tn.ResetCalls()
		lift, result := tn.Inject(tailnet.Fault{Hang: true}), make(chan error)
		defer lift()
		go func() { result <- client.SetPolicy(ctx, `{}`) }()
		eventually(t, "the call arrives", func() bool { return tn.CountCalls(http.MethodPut, "/api/v1/policy") == 1 })
		if must(tn.Client.Policy(t.Context()))(t).Stored {
			t.Error("a hung call took effect")
		}
		end(lift)
		return <-result
	}
	if err := hang(t.Context(), func(func()) { check(t, tn.Stop()) }); !errors.Is(err, headscale.ErrUnavailable) {
		t.Errorf("when the server stops: %v", err)
	}
	check(t, tn.Resume(t.Context()))
	check(t, hang(t.Context(), func(lift func()) { lift() }))
}

func TestStartRefusesBadOptions(t *testing.T) {
	t.Parallel()
	for text, options := range map[string]tailnet.Options{
		"not a loopback or private": {Addr: netip.IPv4Unspecified()},
		`"0.27"`:                    {Dialect: "0.27"},
		"unknown field":             {Policy: `{"x": 1}`},
		"policy":                    {Policy: `{"x": 1}`, FileMode: true},
	} {
		_, err := tailnet.Start(t.Context(), options)
		wantText(t, err, text)
	}
}
