//go:build linux

package web

import (
	"context"
	"fmt"
	"slices"

	"github.com/tailmoor/tailmoor/bench/internal/harness"
)

const manyHosts = 50

// Suite has the figures of the HTTP proxy.
var Suite = harness.Suite{
	Name:   "HTTP",
	Rounds: 9,
	Run:    run,
	Figures: []harness.Figure{
		{Name: "h1_small", AtMost: 0.70, About: "CPU per 1 KiB request in HTTP/1.1, over a tuned ReverseProxy"},
		{Name: "h2_small", AtMost: 0.85, About: "The same in HTTP/2"},
		{Name: "h1_small_go_peers", AtMost: 0.80, About: "HTTP/1.1, over the best of Caddy, Traefik and its fastProxy"},
		{Name: "h2_small_go_peers", AtMost: 0.80, About: "The same in HTTP/2"},
		{Name: "h1_small_nginx", AtMost: 1.4, About: "HTTP/1.1, over nginx"},
		{Name: "h2_small_nginx", About: "The same in HTTP/2"},
		{Name: "h1_large", AtMost: 1.0, About: "CPU per 1 MiB response in HTTP/1.1, over nginx"},
		{Name: "hosts_scaling", AtMost: 1.1, About: "CPU per 1 KiB request with 50 hosts, over 1"},
		{Name: "routes_scaling", AtMost: 1.1, About: "CPU per 1 KiB request to one of 2,000 routes, over the only one"},
	},
}

var goPeers = []string{fastProxy, traefik, caddy}

// trial is one load, and the figures that come of it.
type trial struct {
	title string
	load  load
	// ratios has, for each figure, the proxies whose best it is relative to.
	ratios []ratio
}

type ratio struct {
	figure string
	over   []string
}

var trials = []trial{
	{"HTTP/1.1, 1 KiB", h1Small, []ratio{
		{"h1_small", []string{reverseProxy}}, {"h1_small_go_peers", goPeers}, {"h1_small_nginx", []string{nginx}},
	}},
	{"HTTP/2, 1 KiB", h2Small, []ratio{
		{"h2_small", []string{reverseProxy}}, {"h2_small_go_peers", goPeers}, {"h2_small_nginx", []string{nginx}},
	}},
	{"HTTP/1.1, 1 MiB", h1Large, []ratio{{"h1_large", []string{nginx}}}},
}

// turnOrder has Tailmoor between the two that it is held to most closely.
var turnOrder = []string{haproxy, nginx, tailmoor, reverseProxy, fastProxy, traefik, caddy}

func run(ctx context.Context, b *harness.Bench) error {
	s, err := newStage(ctx, b)
	if err != nil {
		return err
	}
	for _, t := range trials {
		if err := t.run(ctx, s); err != nil {
			return err
		}
	}
	if err := scaling(ctx, s, "hosts", tailmoor, s.hosts); err != nil {
		return err
	}
	return scaling(ctx, s, "routes", crowded, s.hosts[:1])
}

// contenders has every proxy if all the trial's figures are wanted, and else
// only those that the wanted ones need.
func (t trial) contenders(b *harness.Bench) []string {
	wanted := slices.DeleteFunc(slices.Clone(t.ratios), func(r ratio) bool { return !b.Wants(r.figure) })
	switch len(wanted) {
	case 0:
		return nil
	case len(t.ratios):
		return turnOrder
	}
	return slices.DeleteFunc(slices.Clone(turnOrder), func(name string) bool {
		return name != tailmoor &&
			!slices.ContainsFunc(wanted, func(r ratio) bool { return slices.Contains(r.over, name) })
	})
}

func (t trial) run(ctx context.Context, s *stage) error {
	var contenders []harness.Contender
	for _, name := range t.contenders(s.Bench) {
		server, err := s.start(ctx, name, t.load, s.hosts[:1])
		if err != nil {
			return fmt.Errorf("start %s: %w", name, err)
		}
		defer server.Stop()
		contenders = append(contenders, s.contender(name, server))
	}
	if len(contenders) == 0 {
		return nil
	}
	results, err := s.Compare(ctx, t.title, "request", contenders...)
	if err != nil {
		return err
	}
	for _, r := range t.ratios {
		if s.Wants(r.figure) {
			s.Record(r.figure, results[tailmoor].CPU.Over(results.Cheapest(r.over...)))
		}
	}
	return nil
}

// scaling compares a contender that has many of something with Tailmoor that has one.
func scaling(ctx context.Context, s *stage, what, name string, hosts []string) error {
	figure := what + "_scaling"
	if !s.Wants(figure) {
		return nil
	}
	one, err := s.start(ctx, tailmoor, h1Small, s.hosts[:1])
	if err != nil {
		return err
	}
	defer one.Stop()
	many, err := s.start(ctx, name, h1Small, hosts)
	if err != nil {
		return err
	}
	defer many.Stop()
	results, err := s.Compare(ctx, "HTTP/1.1, 1 KiB, by the number of "+what, "request",
		s.contender("One", one), s.contender("Many", many))
	if err != nil {
		return err
	}
	s.Record(figure, results["Many"].CPU.Over(results["One"].CPU))
	return nil
}
