package demo

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"github.com/tailmoor/tailmoor/controller/test/demo/internal/dnsrelay"
	"github.com/tailmoor/tailmoor/controller/test/demo/internal/socks"
)

const fileOutput = "demo.json"

// access is how programs on this machine use the device. It is the content of demo.json.
type access struct {
	SOCKS5 string `json:"socks5"`
	CAFile string `json:"caFile"`
	DNS    string `json:"dns,omitempty"`

	roots *x509.CertPool
}

// openAccess starts the SOCKS5 proxy and the DNS relay, and writes the CA file.
func (d *demo) openAccess(ctx context.Context) (*access, error) {
	d.learnNames()
	ctx, d.stopServing = context.WithCancel(ctx)
	caFile, err := filepath.Abs(filepath.Join(cmp.Or(d.options.out, d.dir), "ca.pem"))
	if err != nil {
		return nil, err
	}
	a := &access{CAFile: caFile, roots: x509.NewCertPool()}
	bundle := d.trustBundle()
	a.roots.AppendCertsFromPEM(bundle)
	if err := os.WriteFile(caFile, bundle, 0o644); err != nil {
		return nil, err
	}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	a.SOCKS5 = listener.Addr().String()
	d.serving.Go(func() { socks.Serve(ctx, listener, d.device.dial) })
	if len(d.device.resolvers) == 0 {
		return a, nil
	}

	relay, err := dnsrelay.Listen()
	if err != nil {
		return nil, err
	}
	a.DNS = relay.Addr()
	d.serving.Go(func() {
		relay.Serve(ctx, func(ctx context.Context, network string) (net.Conn, error) {
			return d.device.peer.Dial(ctx, network, d.device.resolvers[0].address.String())
		})
	})
	return a, nil
}

// clearOutput removes the demo.json of an earlier run, which a script would take for this one's.
func (d *demo) clearOutput() error {
	if d.options.out == "" {
		return nil
	}
	if err := os.MkdirAll(d.options.out, 0o755); err != nil {
		return err
	}
	if err := os.Remove(filepath.Join(d.options.out, fileOutput)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// writeOutput makes demo.json appear whole.
func (d *demo) writeOutput(a *access) error {
	if d.options.out == "" {
		return nil
	}
	text, err := json.MarshalIndent(a, "", "  ")
	if err != nil {
		return err
	}
	partial := filepath.Join(d.options.out, "."+fileOutput)
	if err := os.WriteFile(partial, append(text, '\n'), 0o644); err != nil {
		return err
	}
	return os.Rename(partial, filepath.Join(d.options.out, fileOutput))
}
