package headscale

import (
	"context"
	"net/http"
)

// User is a person whose nodes have no tag.
type User struct {
	// ID is also how the nodes of the tailnet know the user.
	ID uint64 `json:"id,string"`
	// Name and Email are not unique.
	Name  string `json:"name"`
	Email string `json:"email"`
	// ProviderID is the issuer and subject of a user who logs in by OIDC.
	ProviderID string `json:"providerId"`
}

// Users lists every user of the tailnet.
func (c *Client) Users(ctx context.Context) ([]User, error) {
	req := request{op: "list users", method: http.MethodGet, path: "/api/v1/user"}
	var reply struct {
		Users []User `json:"users"`
	}
	if err := c.call(ctx, req, &reply); err != nil {
		return nil, err
	}
	if reply.Users == nil {
		return nil, req.lacks("users")
	}
	for _, user := range reply.Users {
		if user.ID == 0 {
			return nil, req.lacks("id")
		}
	}
	return reply.Users, nil
}
