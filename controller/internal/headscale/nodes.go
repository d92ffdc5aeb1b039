package headscale

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"time"
)

// Node is a machine of the tailnet. Its lists are sorted, and nil when empty.
type Node struct {
	// ID is also what the node's own client calls its stable id.
	ID         string
	MachineKey string
	// Name is the hostname that the client claims. It is not unique.
	Name string
	// GivenName is the node's DNS label.
	GivenName string
	// Addresses has IPv4 first.
	Addresses []netip.Addr
	Tags      []string
	// UserID is that of the [User] whose device it is. It is zero for a node with tags.
	UserID uint64
	Online bool
	// Expiry is zero for a node that does not expire.
	Expiry    time.Time
	CreatedAt time.Time
	// KeyID and KeyPrefix name the pre-auth key that the node presented last, if any.
	KeyID     string
	KeyPrefix string
	// AvailableRoutes is what the node advertises.
	AvailableRoutes []netip.Prefix
	// ApprovedRoutes is what it may serve, whether advertised or not.
	ApprovedRoutes []netip.Prefix
	// SubnetRoutes is what it is the primary router for. [Client.Node] leaves it
	// empty, because Headscale does.
	SubnetRoutes []netip.Prefix
}

type wireNode struct {
	ID              string         `json:"id"`
	MachineKey      string         `json:"machineKey"`
	Name            string         `json:"name"`
	GivenName       string         `json:"givenName"`
	Addresses       []netip.Addr   `json:"ipAddresses"`
	Tags            []string       `json:"tags"`
	User            User           `json:"user"`
	Online          bool           `json:"online"`
	Expiry          time.Time      `json:"expiry"`
	CreatedAt       time.Time      `json:"createdAt"`
	Key             wirePreAuthKey `json:"preAuthKey"`
	AvailableRoutes []netip.Prefix `json:"availableRoutes"`
	ApprovedRoutes  []netip.Prefix `json:"approvedRoutes"`
	SubnetRoutes    []netip.Prefix `json:"subnetRoutes"`
}

func (w wireNode) describe() Node {
	key := w.Key.describe()
	var user uint64
	if len(w.Tags) == 0 {
		user = w.User.ID
	}
	return Node{
		ID: w.ID, MachineKey: w.MachineKey, Name: w.Name, GivenName: w.GivenName,
		Addresses: slices.SortedFunc(slices.Values(w.Addresses), netip.Addr.Compare),
		Tags:      sortedTags(w.Tags), UserID: user,
		Online: w.Online, Expiry: w.Expiry, CreatedAt: w.CreatedAt,
		KeyID: key.ID, KeyPrefix: key.Prefix,
		AvailableRoutes: sortedRoutes(w.AvailableRoutes),
		ApprovedRoutes:  sortedRoutes(w.ApprovedRoutes),
		SubnetRoutes:    sortedRoutes(w.SubnetRoutes),
	}
}

func sortedTags(tags []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(tags)))
}

func sortedRoutes(routes []netip.Prefix) []netip.Prefix {
	return slices.Compact(slices.SortedFunc(slices.Values(routes), netip.Prefix.Compare))
}

func validID(id string) bool {
	n, err := strconv.ParseUint(id, 10, 64)
	return err == nil && n > 0
}

func (c *Client) notAnID(id string) string {
	return c.presentable(fmt.Sprintf("%q is not an id, which is a positive decimal number", id))
}

// Nodes lists every node of the tailnet.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) {
	req := request{op: "list nodes", method: http.MethodGet, path: "/api/v1/node"}
	var reply struct {
		Nodes []wireNode `json:"nodes"`
	}
	if err := c.call(ctx, req, &reply); err != nil {
		return nil, err
	}
	if reply.Nodes == nil {
		return nil, req.lacks("nodes")
	}
	nodes := make([]Node, len(reply.Nodes))
	for i, node := range reply.Nodes {
		if !validID(node.ID) {
			return nil, req.lacks("id")
		}
		nodes[i] = node.describe()
	}
	return nodes, nil
}

// Node returns one node, or [ErrNotFound].
func (c *Client) Node(ctx context.Context, id string) (Node, error) {
	return c.oneNode(ctx, id, request{
		op: "get node", method: http.MethodGet, path: "/api/v1/node/" + id,
		explain: goneWhen("node not found"),
	})
}

// DeleteNode removes a node. A node that is gone is no error.
func (c *Client) DeleteNode(ctx context.Context, id string) error {
	req := request{
		op: "delete node", method: http.MethodDelete, path: "/api/v1/node/" + id,
		explain: goneWhen("node not found"),
	}
	if !validID(id) {
		return req.refuse(c.notAnID(id))
	}
	return c.remove(ctx, req)
}

// DeleteNodes removes each node, and stops at the first failure.
func (c *Client) DeleteNodes(ctx context.Context, nodes []Node) error {
	for _, node := range nodes {
		if err := c.DeleteNode(ctx, node.ID); err != nil {
			return err
		}
	}
	return nil
}

// ApproveRoutes replaces all of a node's approvals, and returns the node or [ErrNotFound].
func (c *Client) ApproveRoutes(ctx context.Context, id string, routes []netip.Prefix) (Node, error) {
	req := request{
		op: "approve routes", method: http.MethodPost, path: "/api/v1/node/" + id + "/approve_routes",
		body:    map[string][]netip.Prefix{"routes": append([]netip.Prefix{}, routes...)},
		explain: goneWhen("node no longer exists", "node not found"),
	}
	if slices.ContainsFunc(routes, func(route netip.Prefix) bool { return !route.IsValid() }) {
		return Node{}, req.refuse("one of the routes is not a valid prefix")
	}
	return c.oneNode(ctx, id, req)
}

func (c *Client) oneNode(ctx context.Context, id string, req request) (Node, error) {
	if !validID(id) {
		return Node{}, req.refuse(c.notAnID(id))
	}
	var reply struct {
		Node wireNode `json:"node"`
	}
	if err := c.call(ctx, req, &reply); err != nil {
		return Node{}, err
	}
	if reply.Node.ID != id {
		return Node{}, req.lacks("node")
	}
	return reply.Node.describe(), nil
}
