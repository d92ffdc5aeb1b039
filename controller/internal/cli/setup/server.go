package setup

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// findings are what Headscale has said.
type findings struct {
	users, nodes int
	// policy is nil if it could not be read, and unread then says why.
	policy *policy.Document
	unread error
}

// ask checks the server and the key. It only reads.
func ask(ctx context.Context, o Options) (findings, error) {
	api, err := headscale.New(headscale.Config{URL: o.Server, APIKey: o.APIKey, CAPEM: o.ServerCA})
	if err != nil {
		return findings{}, err
	}
	defer api.Close()
	if err := api.Ping(ctx); err != nil {
		return findings{}, unreachable(o, err)
	}
	nodes, err := api.Nodes(ctx)
	if errors.Is(err, headscale.ErrUnauthorized) {
		return findings{}, fmt.Errorf("%s refuses the API key, which may have expired or be another server's; "+
			"make one with `headscale apikeys create`", o.Server)
	} else if err != nil {
		return findings{}, err
	}
	users, err := api.Users(ctx)
	if err != nil {
		return findings{}, err
	}
	found := findings{users: len(users), nodes: len(nodes)}
	stored, err := api.Policy(ctx)
	if err == nil {
		found.policy, err = policy.ParseLive(stored.Text)
	}
	found.unread = err
	return found, nil
}

func unreachable(o Options, err error) error {
	if strings.Contains(err.Error(), "x509: certificate signed by unknown authority") {
		return fmt.Errorf("%s has a certificate from a CA that is not trusted; name that CA with --ca-file", o.Server)
	}
	return fmt.Errorf("no Headscale answers at %s: %w", o.Server, err)
}
