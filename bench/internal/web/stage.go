//go:build linux

package web

import (
	"bytes"
	"context"
	"crypto/rand"
	"embed"
	"fmt"
	"net"
	"slices"
	"strings"
	"text/template"

	"github.com/tailmoor/tailmoor/bench/internal/harness"
	"github.com/tailmoor/tailmoor/test/pki"
)

// The contenders.
const (
	tailmoor     = "Tailmoor"
	crowded      = "Tailmoor with 2,000 routes"
	reverseProxy = "ReverseProxy"
	nginx        = "nginx"
	haproxy      = "HAProxy"
	caddy        = "Caddy"
	traefik      = "Traefik"
	fastProxy    = "Traefik-fastProxy"
)

//go:embed conf
var confFiles embed.FS

var conf = template.Must(template.ParseFS(confFiles, "conf/*"))

// stage is what the contenders share.
type stage struct {
	*harness.Bench
	ca             *pki.CA
	hosts          []string
	origin, script string
	// pairs has a file with a certificate and its key, by the number of hosts.
	pairs map[int]string
	// bodies has the origin's files, by name.
	bodies map[string][]byte
}

// setting is what a configuration is told.
type setting struct {
	Name, Dir, Listen, Origin, Pair string
}

// server is a running contender, and what it is to be asked.
type server struct {
	*harness.Process
	address string
	hosts   []string
	load    load
}

func newStage(ctx context.Context, b *harness.Bench) (_ *stage, err error) {
	s := &stage{Bench: b, ca: pki.NewCA("bench"), pairs: map[int]string{}, bodies: map[string][]byte{}}
	for i := range manyHosts {
		s.hosts = append(s.hosts, fmt.Sprintf("app-%02d.example.test", i))
	}
	for _, n := range []int{1, manyHosts} {
		leaf := s.ca.Issue(s.hosts[:n]...)
		s.pairs[n], err = b.WriteFile(fmt.Sprintf("pair-%d.pem", n), slices.Concat(leaf.CertPEM, leaf.KeyPEM))
		if err != nil {
			return nil, err
		}
	}
	for _, l := range []load{h1Small, h1Large} {
		s.bodies[l.file()] = make([]byte, l.size)
		_, _ = rand.Read(s.bodies[l.file()]) // It never fails.
		if _, err := b.WriteFile(l.file(), s.bodies[l.file()]); err != nil {
			return nil, err
		}
	}
	s.script, err = s.render("wrk.lua", setting{Name: "load"})
	if err != nil {
		return nil, err
	}
	return s, s.startOrigin(ctx)
}

func (s *stage) startOrigin(ctx context.Context) (err error) {
	s.origin, err = harness.FreeAddress()
	if err != nil {
		return err
	}
	file, err := s.render("origin.conf", setting{Name: "origin", Dir: s.Dir, Listen: s.origin})
	if err != nil {
		return err
	}
	origin, err := s.Start(s.nginxCommand(file))
	if err != nil {
		return err
	}
	return origin.Await(ctx, func(ctx context.Context) error {
		c, err := new(net.Dialer).DialContext(ctx, "tcp", s.origin)
		if err != nil {
			return err
		}
		return c.Close()
	})
}

// render fills in a file of conf/, and returns where it has put it.
func (s *stage) render(file string, set setting) (string, error) {
	var text bytes.Buffer
	if err := conf.ExecuteTemplate(&text, file, set); err != nil {
		return "", err
	}
	return s.WriteFile(set.Name+"-"+file, text.Bytes())
}

func (s *stage) nginxCommand(file string) harness.Command {
	return harness.Command{Program: "nginx", Args: []string{"-p", s.Dir, "-e", "stderr", "-c", file}}
}

// start returns once the contender gives a right answer to the request of l.
func (s *stage) start(ctx context.Context, name string, l load, hosts []string) (*server, error) {
	address, err := harness.FreeAddress()
	if err != nil {
		return nil, err
	}
	set := setting{Name: name, Dir: s.Dir, Listen: address, Origin: s.origin, Pair: s.pairs[len(hosts)]}
	command, err := s.command(set, l, hosts)
	if err != nil {
		return nil, err
	}
	command.Measured = true
	process, err := s.Start(command)
	if err != nil {
		return nil, err
	}
	srv := &server{Process: process, address: address, hosts: hosts, load: l}
	return srv, process.Await(ctx, func(ctx context.Context) error { return s.sample(ctx, srv) })
}

func (s *stage) command(set setting, l load, hosts []string) (harness.Command, error) {
	ours := []string{"-listen", set.Listen, "-backend", set.Origin, "-pair", set.Pair}
	switch set.Name {
	case crowded:
		args := slices.Concat(ours, []string{"-hosts", strings.Join(hosts, ","), "-further-routes", "1999"})
		return harness.Command{Program: "benchproxy", Args: args}, nil
	case tailmoor:
		profile, err := s.ProfilePath(fmt.Sprintf("h%d-%s-%d-hosts", l.major, l.file(), len(hosts)))
		args := slices.Concat(ours, []string{"-hosts", strings.Join(hosts, ","), "-cpuprofile", profile})
		return harness.Command{Program: "benchproxy", Args: args}, err
	case reverseProxy:
		return harness.Command{Program: "reverseproxy", Args: ours}, nil
	case nginx:
		file, err := s.render("nginx.conf", set)
		return s.nginxCommand(file), err
	case haproxy:
		file, err := s.render("haproxy.cfg", set)
		return harness.Command{Program: "haproxy", Args: []string{"-db", "-f", file}}, err
	case caddy:
		file, err := s.render("caddy.json", set)
		return harness.Command{Program: "caddy", Args: []string{"run", "--config", file}}, err
	}
	file, err := s.render("traefik.yaml", set)
	args := []string{
		"--global.checkNewVersion=false",
		"--global.sendAnonymousUsage=false",
		"--log.level=ERROR",
		"--entryPoints.https.address=" + set.Listen,
		"--providers.file.filename=" + file,
		"--providers.file.watch=false",
		"--serversTransport.maxIdleConnsPerHost=1024",
	}
	if set.Name == fastProxy {
		args = append(args, "--experimental.fastProxy=true")
	}
	return harness.Command{Program: "traefik", Args: args}, err
}
