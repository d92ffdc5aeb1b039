package tailnet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"tailscale.com/tailcfg"
)

// process is the back end that runs a real Headscale. That listens on loopback
// without TLS, and is reached only through the front.
type process struct {
	http.Handler
	binary, dir string
	config      settings

	kill   func()
	exited context.Context // ends when the process has
}

// settings is a section of Headscale's configuration file.
type settings map[string]any

func startHeadscale(
	ctx context.Context, binary, dir, serverURL string, derpMap *tailcfg.DERPMap, options Options,
) (backend, error) {
	path, err := exec.LookPath(binary)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return nil, fmt.Errorf("HEADSCALE_BIN: %w", err)
	}
	p := &process{binary: path, dir: dir, config: offlineConfig(serverURL, options.SplitDNS)}
	if options.FileMode {
		policy := settings{"mode": "file"}
		if options.Policy != "" {
			policy["path"] = "policy.hujson"
			if err := os.WriteFile(filepath.Join(dir, "policy.hujson"), []byte(options.Policy), 0o600); err != nil {
				return nil, err
			}
		}
		p.config["policy"] = policy
	}
	if err := p.writeYAML("derp.yaml", derpMap); err != nil {
		return nil, err
	}
	if err := p.resume(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

// offlineConfig leaves Headscale nothing to fetch, and no listener but its main one.
func offlineConfig(serverURL string, splitDNS map[string][]string) settings {
	return settings{
		"server_url":            serverURL,
		"disable_check_updates": true,
		"logtail":               settings{"enabled": false},
		"metrics_listen_addr":   "",
		"grpc_listen_addr":      "127.0.0.1:0",
		"unix_socket":           "headscale.sock",
		"cli":                   settings{"timeout": patience.String()},
		"noise":                 settings{"private_key_path": "noise.key"},
		"prefixes":              settings{"v4": "100.64.0.0/10", "v6": "fd7a:115c:a1e0::/48"},
		"database":              settings{"type": "sqlite", "sqlite": settings{"path": "db.sqlite"}},
		"policy":                settings{"mode": "database"},
		"derp": settings{
			"urls":                []string{},
			"paths":               []string{"derp.yaml"},
			"auto_update_enabled": false,
		},
		"node": settings{"ephemeral": settings{"inactivity_timeout": ephemeralAfter.String()}},
		// It batches changes for 1.3 s by default, which tests would spend waiting.
		"tuning": settings{"batch_change_delay": "50ms", "node_store_batch_timeout": "10ms"},
		"dns": settings{
			"magic_dns": true, "base_domain": BaseDomain, "override_local_dns": false,
			"nameservers": settings{"split": splitDNS},
		},
	}
}

func (p *process) writeYAML(name string, value any) error {
	data, err := yaml.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(p.dir, name), data, 0o600)
}

func (p *process) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.binary, append([]string{"-c", "config.yaml"}, args...)...)
	cmd.Dir = p.dir
	// HEADSCALE_ variables of the caller would override the file, and could name a real server.
	cmd.Env = []string{"HOME=" + p.dir}
	dieWithParent(cmd)
	return cmd
}

func (p *process) resume(ctx context.Context) (err error) {
	// Another process can take the port between our choosing it and Headscale's binding it.
	for range 3 {
		err = p.launch(ctx)
		if err == nil || !strings.Contains(err.Error(), "address already in use") {
			break
		}
	}
	return err
}

func (p *process) launch(ctx context.Context) error {
	probe, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(loopback, 0)))
	if err != nil {
		return err
	}
	addr := probe.Addr().String()
	p.config["listen_addr"] = addr
	if err := errors.Join(probe.Close(), p.writeYAML("config.yaml", p.config)); err != nil {
		return err
	}
	logFile, err := os.Create(filepath.Join(p.dir, "headscale.log"))
	if err != nil {
		return err
	}

	running, kill := context.WithCancel(context.Background())
	cmd := p.command(running, "serve")
	cmd.Stdout = logFile
	cmd.Stderr = logFile
	exited, markExited := context.WithCancelCause(context.Background())
	go func() {
		// The parent that it dies with is this thread, which other code must not get to end.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		markExited(errors.Join(errors.New("it exited"), cmd.Run(), logFile.Close()))
	}()
	p.kill = kill
	p.exited = exited

	transport := &http.Transport{DisableKeepAlives: true}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: addr})
	proxy.Transport = transport
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	p.Handler = proxy
	if err := p.awaitHealth(ctx, &http.Client{Transport: transport, Timeout: 10 * time.Second}, addr); err != nil {
		_ = p.stop()
		output, _ := os.ReadFile(logFile.Name())
		return fmt.Errorf("%s did not come up: %w\n%s", p.binary, err, output)
	}
	return nil
}

func (p *process) awaitHealth(ctx context.Context, client *http.Client, addr string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(p.exited, func() { cancel(context.Cause(p.exited)) })()
	return retry(ctx, func(ctx context.Context) error {
		var health struct{}
		return exchange(ctx, client, http.MethodGet, "http://"+addr+"/health", "", nil, &health)
	})
}

func (p *process) newAPIKey(ctx context.Context) (string, error) {
	cmd := p.command(ctx, "apikeys", "create", "--expiration", "90d")
	var complaints strings.Builder
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("headscale apikeys create: %w: %s", err, &complaints)
	}
	return strings.TrimSpace(string(output)), nil
}

// stop kills the process: what it has acknowledged is in its database already,
// and a graceful exit would wait for each node's grace period.
func (p *process) stop() error {
	early := context.Cause(p.exited)
	p.kill()
	<-p.exited.Done()
	if early != nil {
		return fmt.Errorf("%s: %w", p.binary, early)
	}
	return nil
}
