package tailnet

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"tailscale.com/control/ts2021"
	"tailscale.com/net/tsdial"
	"tailscale.com/tailcfg"
	"tailscale.com/types/key"
	"tailscale.com/types/logger"
)

// DeviceOptions describes a [Device].
type DeviceOptions struct {
	AuthKey  string
	Hostname string
	Routes   []netip.Prefix
	// Endpoints are for a caller that carries the device's traffic itself, with its keys.
	Endpoints []netip.AddrPort
}

// Device is a node that speaks the control protocol and nothing else. To the
// control server it is like any other, online and eligible as a router, but it
// carries no traffic and costs next to nothing.
type Device struct {
	ID         string
	IPv4, IPv6 netip.Addr
	NodeKey    key.NodePrivate
	DiscoKey   key.DiscoPrivate

	machine   ts2021.ClientOpts
	control   *ts2021.Client
	endpoints []netip.AddrPort
	cancel    context.CancelFunc
	polling   sync.WaitGroup

	// mu is held across a request, so that an old hostinfo never overtakes a new one.
	mu       sync.Mutex
	hostinfo tailcfg.Hostinfo
}

// Register joins a device, which stays connected, across [Tailnet.Stop] too, until it is closed.
func (t *Tailnet) Register(ctx context.Context, options DeviceOptions) (*Device, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	d, err := t.newDevice(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("registering %q: %w", options.Hostname, err)
	}
	life, end := context.WithCancel(context.Background())
	d.cancel = end
	defer context.AfterFunc(ctx, end)()
	stream, err := d.join(life, options.AuthKey)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("registering %q: %w", options.Hostname, err), ctx.Err(), d.Close())
	}
	d.polling.Go(func() { d.stayOnline(life, stream) })
	return d, t.adopt(d)
}

func (t *Tailnet) newDevice(ctx context.Context, options DeviceOptions) (*Device, error) {
	var keys tailcfg.OverTLSPublicKeyResponse
	keyURL := fmt.Sprintf("%s/key?v=%d", t.URL, tailcfg.CurrentCapabilityVersion)
	if err := exchange(ctx, t.http, http.MethodGet, keyURL, "", nil, &keys); err != nil {
		return nil, err
	}
	machine := ts2021.ClientOpts{
		ServerURL: t.URL, ServerPubKey: keys.PublicKey, PrivKey: key.NewMachine(), Logf: logger.Discard,
		Dialer: tsdial.NewFromFuncForDebug(logger.Discard, new(net.Dialer).DialContext),
	}
	control, err := ts2021.NewClient(machine)
	return &Device{
		machine: machine, control: control, NodeKey: key.NewNode(), DiscoKey: key.NewDisco(),
		endpoints: options.Endpoints,
		hostinfo:  tailcfg.Hostinfo{Hostname: options.Hostname, OS: "linux", RoutableIPs: slices.Clone(options.Routes)},
	}, err
}

// join registers the device, and learns who it is from the first message of its stream.
func (d *Device) join(ctx context.Context, authKey string) (io.ReadCloser, error) {
	reply, err := d.register(ctx, tailcfg.RegisterRequest{Auth: &tailcfg.RegisterResponseAuth{AuthKey: authKey}})
	if err != nil {
		return nil, err
	}
	if reply.AuthURL != "" {
		return nil, errors.New("a device needs a pre-auth key")
	}
	if len(d.endpoints) > 0 {
		if err := d.report(ctx); err != nil {
			return nil, err
		}
	}
	stream, err := d.poll(ctx, true)
	if err != nil {
		return nil, err
	}
	var message tailcfg.MapResponse
	for message.Node == nil {
		if err := readMessage(stream, &message); err != nil {
			return nil, errors.Join(err, stream.Close())
		}
	}
	d.ID = string(message.Node.StableID)
	d.IPv4 = message.Node.Addresses[0].Addr()
	d.IPv6 = message.Node.Addresses[1].Addr()
	return stream, nil
}

func readMessage(stream io.Reader, message *tailcfg.MapResponse) error {
	var size uint32
	if err := binary.Read(stream, binary.LittleEndian, &size); err != nil {
		return err
	}
	data, err := io.ReadAll(io.LimitReader(stream, int64(size)))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, message)
}

func (d *Device) stayOnline(ctx context.Context, stream io.ReadCloser) {
	for {
		if stream != nil {
			_, _ = io.Copy(io.Discard, stream)
			_ = stream.Close()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(250 * time.Millisecond):
			stream, _ = d.poll(ctx, true) // nil while the server is down
		}
	}
}

func (d *Device) post(ctx context.Context, path string, body any) (io.ReadCloser, error) {
	resp, err := d.control.Post(ctx, path, d.NodeKey.Public(), body)
	if err != nil {
		return nil, err
	}
	if err := checkStatus(resp); err != nil {
		return nil, errors.Join(err, resp.Body.Close())
	}
	return resp.Body, nil
}

func (d *Device) register(ctx context.Context, req tailcfg.RegisterRequest) (tailcfg.RegisterResponse, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	req.Version = tailcfg.CurrentCapabilityVersion
	req.NodeKey = d.NodeKey.Public()
	req.Hostinfo = &d.hostinfo
	var reply tailcfg.RegisterResponse
	body, err := d.post(ctx, "/machine/register", req)
	if err != nil {
		return reply, err
	}
	defer body.Close()
	if err := json.NewDecoder(body).Decode(&reply); err != nil || reply.Error == "" {
		return reply, err
	}
	return reply, errors.New(reply.Error)
}

// poll reports the device's hostinfo and, if asked to, opens a stream.
func (d *Device) poll(ctx context.Context, stream bool) (io.ReadCloser, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.post(ctx, "/machine/map", tailcfg.MapRequest{
		Version: tailcfg.CurrentCapabilityVersion, NodeKey: d.NodeKey.Public(), DiscoKey: d.DiscoKey.Public(),
		Endpoints: d.endpoints, Hostinfo: &d.hostinfo, Stream: stream, KeepAlive: stream, OmitPeers: true,
	})
}

// SetRoutes replaces the routes that the device advertises. The API shows them when it returns.
func (d *Device) SetRoutes(ctx context.Context, routes ...netip.Prefix) error {
	d.mu.Lock()
	d.hostinfo.RoutableIPs = slices.Clone(routes)
	d.mu.Unlock()
	return d.report(ctx)
}

// ReturnAs has a closed device call once more, as a client does that restarts under another hostname.
func (d *Device) ReturnAs(ctx context.Context, hostname string) error {
	control, err := ts2021.NewClient(d.machine)
	if err != nil {
		return err
	}
	d.mu.Lock()
	returned := &Device{control: control, NodeKey: d.NodeKey, DiscoKey: d.DiscoKey, hostinfo: d.hostinfo}
	d.mu.Unlock()
	returned.hostinfo.Hostname = hostname
	return errors.Join(returned.report(ctx), control.Close())
}

func (d *Device) report(ctx context.Context) error {
	body, err := d.poll(ctx, false)
	if err != nil {
		return err
	}
	return body.Close()
}

// Logout expires the node, or removes it if it is ephemeral, and closes the device.
func (d *Device) Logout(ctx context.Context) error {
	_, err := d.register(ctx, tailcfg.RegisterRequest{Expiry: time.Unix(1, 0)})
	return errors.Join(err, d.Close())
}

// Close disconnects the device. Its node stays, and goes offline after a while.
func (d *Device) Close() error {
	d.cancel()
	d.polling.Wait()
	return d.control.Close()
}
