package echo

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
)

var direct = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// Client controls a server.
type Client struct {
	url string
}

// NewClient returns a client for the server at an IP address.
func NewClient(address string) *Client {
	return &Client{url: "http://" + net.JoinHostPort(address, strconv.Itoa(ControlPort))}
}

// Records returns all that the server has been sent, oldest first. An agent's probe of a plain
// RawPort is among them, as a TCP connection.
func (c *Client) Records(ctx context.Context) ([]Record, error) {
	return call[[]Record](ctx, c.url+"/records", nothing{})
}

// SetCertificate sets the certificate for new connections to [HTTPSPort].
func (c *Client) SetCertificate(ctx context.Context, certPEM, keyPEM []byte) error {
	_, err := call[nothing](ctx, c.url+"/certificate", keyPair{Cert: certPEM, Key: keyPEM})
	return err
}

// SetReady decides the answer at [ReadyPath]. The server goes on serving either way.
func (c *Client) SetReady(ctx context.Context, ready bool) error {
	_, err := call[nothing](ctx, c.url+"/ready", ready)
	return err
}

// Exchange has the server connect to host:port and send the text. Over "tcp" it then closes its
// side and returns all that comes back; over "udp" it returns the first datagram.
func (c *Client) Exchange(ctx context.Context, network, address, text string) (string, error) {
	return call[string](ctx, c.url+"/exchange", exchange{Network: network, Address: address, Text: text})
}

// Resolve has the server look up a name's addresses at a DNS server's ip:port or, if that is empty,
// as its Pod does. A final dot keeps the search domains out.
func (c *Client) Resolve(ctx context.Context, name, dnsServer string) ([]string, error) {
	return call[[]string](ctx, c.url+"/resolve", lookup{Name: name, Server: dnsServer})
}

func call[Out, In any](ctx context.Context, url string, in In) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	response, err := direct.Do(request)
	if err != nil {
		return out, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		said, _ := io.ReadAll(response.Body)
		return out, fmt.Errorf("at the backend: %s", bytes.TrimSpace(said))
	}
	err = json.NewDecoder(response.Body).Decode(&out)
	return out, err
}
