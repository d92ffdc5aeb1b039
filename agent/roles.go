package agent

import (
	"github.com/tailmoor/tailmoor/agent/internal/egress"
	"github.com/tailmoor/tailmoor/agent/internal/ingress"
	"github.com/tailmoor/tailmoor/agent/internal/role"
	"github.com/tailmoor/tailmoor/agent/internal/router"
	"github.com/tailmoor/tailmoor/envelope"
)

const (
	roleIngress = "ingress"
	roleEgress  = "egress"
	roleGateway = "gateway"
)

func roleOf(e *envelope.Envelope) string {
	switch {
	case e.Egress != nil:
		return roleEgress
	case e.Gateway != nil:
		return roleGateway
	default:
		return roleIngress
	}
}

// newRole builds the role that e asks for.
func newRole(e *envelope.Envelope, env role.Env) (role.Role, error) {
	switch roleOf(e) {
	case roleEgress:
		return egress.New(env)
	case roleGateway:
		return router.New(env), nil
	default:
		return ingress.New(env), nil
	}
}

// checkRoleFiles returns what is wrong with the content of a role's files, for
// Check. Files that could not be read have been reported already.
func checkRoleFiles(e *envelope.Envelope, files role.Files) []error {
	switch roleOf(e) {
	case roleIngress:
		return ingress.Check(e, files)
	case roleGateway:
		return router.Check(e, files)
	default:
		return nil
	}
}
