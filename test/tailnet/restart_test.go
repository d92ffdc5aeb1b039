package tailnet_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/tailmoor/tailmoor/controller/test/headscale"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// saved joins a tagged peer and closes it. It returns the options that restart it with its spent key.
func saved(t *testing.T, tn *tailnet.Tailnet) (*tailnet.Peer, tailnet.PeerOptions) {
	t.Helper()
	options := tailnet.PeerOptions{
		Hostname: "web",
		Dir:      t.TempDir(),
		AuthKey:  must(tn.TaggedKey(t.Context(), "tag:a"))(t),
	}
	peer := join(t, tn, options)
	check(t, peer.Close())
	return peer, options
}

func TestRestartWithSavedStateIsTheSameNode(t *testing.T) {
	tn := start(t, tailnet.Options{})
	demo := join(t, tn, tailnet.PeerOptions{User: "demo"})
	first, options := saved(t, tn)
	for _, key := range []string{"", options.AuthKey, must(tn.TaggedKey(t.Context(), "tag:other"))(t)} {
		options.AuthKey = key
		again := join(t, tn, options)
		tags := listed(t, tn, again.ID).Tags
		if again.ID != first.ID || again.IPv4 != first.IPv4 || !slices.Equal(tags, []string{"tag:a"}) {
			t.Fatalf("came back as node %s at %s with %v", again.ID, again.IPv4, tags)
		}
		echo(t, again, ":80")
		wantEcho(t, demo, at(again.IPv4, 80))
		check(t, again.Close())
	}
}

func TestRestartWithAKeyOn028IsANewNode(t *testing.T) {
	tn := start(t, tailnet.Options{Dialect: tailnet.V028})
	first, options := saved(t, tn)
	_, err := tn.Join(t.Context(), options)
	wantText(t, err, "authkey already used")
	options.AuthKey = must(tn.TaggedKey(t.Context(), "tag:a"))(t)
	if again := join(t, tn, options); again.ID == first.ID || listed(t, tn, first.ID).ID == "" {
		t.Errorf("came back as node %s, want a new node beside the old one", again.ID)
	}
}

func TestExpiredNodeIsStuckUntilItsRecordIsDeleted(t *testing.T) {
	tn := start(t, tailnet.Options{})
	ctx := t.Context()
	first, options := saved(t, tn)
	running := join(t, tn, options)
	check(t, tn.ExpireNode(ctx, first.ID))
	eventually(t, "the client needs a login", func() bool {
		return must(must(running.TSNet().LocalClient())(t).Status(ctx))(t).BackendState == "NeedsLogin"
	})
	check(t, running.Close())

	options.AuthKey = must(tn.TaggedKey(ctx, "tag:a"))(t)
	_, err := tn.Join(ctx, options)
	wantText(t, err, "authkey already used")

	check(t, tn.Client.DeleteNode(ctx, first.ID))
	options.AuthKey = must(tn.TaggedKey(ctx, "tag:a"))(t)
	if again := join(t, tn, options); again.ID == first.ID || listed(t, tn, again.ID).GivenName != "web" {
		t.Errorf("came back as %+v, want a new node with the old name", listed(t, tn, again.ID))
	}
}

func TestDeletedNodeIsNotTold(t *testing.T) {
	tn := start(t, tailnet.Options{})
	ctx := t.Context()
	web := join(t, tn, tailnet.PeerOptions{Tags: []string{"tag:a"}})
	demo := join(t, tn, tailnet.PeerOptions{User: "demo"})
	echo(t, web, ":80")
	wantEcho(t, demo, at(web.IPv4, 80))
	check(t, tn.Client.DeleteNode(ctx, web.ID))
	eventually(t, "its peer drops it", func() bool { return !connects(t, demo, at(web.IPv4, 80)) })
	if state := must(must(web.TSNet().LocalClient())(t).Status(ctx))(t).BackendState; state != "Running" {
		t.Errorf("the deleted node is %s", state)
	}
}

func TestOutageOfTheControlServer(t *testing.T) {
	for name, plain := range map[string]bool{"https": false, "http": true} {
		t.Run(name, func(t *testing.T) {
			tn := start(t, tailnet.Options{PlainHTTP: plain})
			ctx := t.Context()
			web := join(t, tn, tailnet.PeerOptions{Tags: []string{"tag:a"}})
			demo := join(t, tn, tailnet.PeerOptions{User: "demo"})
			device := register(t, tn, "device", "tag:a")
			echo(t, web, ":80")
			wantEcho(t, demo, at(web.IPv4, 80))

			check(t, tn.Stop())
			if err := tn.Client.Ping(ctx); !errors.Is(err, headscale.ErrUnavailable) {
				t.Errorf("ping = %v, want ErrUnavailable", err)
			}
			wantEcho(t, demo, at(web.IPv4, 80))

			check(t, tn.Resume(ctx))
			eventually(t, "the device is back", func() bool { return listed(t, tn, device.ID).Online })
			check(t, tn.SetPolicy(ctx, `{"acls": []}`))
			eventually(t, "peers hear of the new policy", func() bool { return !connects(t, demo, at(web.IPv4, 80)) })
		})
	}
}
