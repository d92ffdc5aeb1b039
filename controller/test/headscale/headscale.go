// Package headscale lends the controller's Headscale client to the tests under test/, which can't
// import it. They use it as an administrator would use Headscale's command line.
package headscale

import "github.com/tailmoor/tailmoor/controller/internal/headscale"

// Client calls Headscale's API.
type Client = headscale.Client

// Config says how to reach it.
type Config = headscale.Config

// APIKey is a key for that API.
type APIKey = headscale.APIKey

// Node is a machine of the tailnet.
type Node = headscale.Node

// Policy is the stored policy.
type Policy = headscale.Policy

// PreAuthKey lets a node join.
type PreAuthKey = headscale.PreAuthKey

// PreAuthKeyRequest asks for one.
type PreAuthKeyRequest = headscale.PreAuthKeyRequest

// The client's functions and errors.
var (
	New               = headscale.New
	APIKeyPrefix      = headscale.APIKeyPrefix
	ErrFileMode       = headscale.ErrFileMode
	ErrNotFound       = headscale.ErrNotFound
	ErrPolicyRejected = headscale.ErrPolicyRejected
	ErrUnauthorized   = headscale.ErrUnauthorized
	ErrUnavailable    = headscale.ErrUnavailable
	ErrUnsupported    = headscale.ErrUnsupported
)
