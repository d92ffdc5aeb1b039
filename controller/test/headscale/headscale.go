// Package headscale lends the controller's Headscale client to the tests under test/, which can't
// import it. They use it as an administrator would use Headscale's command line.
package headscale

import "github.com/tailmoor/tailmoor/controller/internal/headscale"

// The client, and what it sends and receives.
type (
	APIKey            = headscale.APIKey
	Client            = headscale.Client
	Config            = headscale.Config
	Node              = headscale.Node
	Policy            = headscale.Policy
	PreAuthKey        = headscale.PreAuthKey
	PreAuthKeyRequest = headscale.PreAuthKeyRequest
)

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
