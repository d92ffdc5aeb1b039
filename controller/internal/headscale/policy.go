package headscale

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"
)

// Policy is the access policy that Headscale holds.
type Policy struct {
	// Text is the HuJSON, byte for byte as it was stored.
	Text string
	// Stored is false when there is no policy at all, which allows everything.
	Stored bool
	// FileMode means that the policy is kept in a file, and cannot be set.
	FileMode bool
	// UpdatedAt changes with every write. It is zero in file mode.
	UpdatedAt time.Time
}

type wirePolicy struct {
	Text      *string   `json:"policy"`
	UpdatedAt time.Time `json:"updatedAt"`
}

var namesAFile = regexp.MustCompile(`reading policy from path "[^"]`)

// Policy returns the live policy. Having none is an answer; a policy file that
// Headscale cannot read is [ErrFileMode].
func (c *Client) Policy(ctx context.Context) (Policy, error) {
	var absent Policy
	req := request{
		op: "get policy", method: http.MethodGet, path: "/api/v1/policy",
		explain: func(status int, message string) error {
			switch {
			case status != http.StatusInternalServerError:
			case namesAFile.MatchString(message), says(message, "reading policy from file"):
				return ErrFileMode
			case says(message, "reading policy from path"):
				absent.FileMode = true
				return ErrNotFound
			case says(message, "acl policy not found"):
				return ErrNotFound
			}
			return nil
		},
	}
	var reply wirePolicy
	switch err := c.call(ctx, req, &reply); {
	case errors.Is(err, ErrNotFound):
		return absent, nil
	case err != nil:
		return Policy{}, err
	case reply.Text == nil:
		return Policy{}, req.lacks("policy")
	}
	return Policy{Text: *reply.Text, Stored: true, FileMode: reply.UpdatedAt.IsZero(), UpdatedAt: reply.UpdatedAt}, nil
}

// SetPolicy replaces the policy, or fails with [ErrPolicyRejected] or [ErrFileMode].
// The last writer wins.
func (c *Client) SetPolicy(ctx context.Context, text string) error {
	req := request{
		op: "set policy", method: http.MethodPut, path: "/api/v1/policy",
		body: map[string]string{"policy": text},
		explain: func(status int, message string) error {
			switch {
			case tooLarge(status, message):
				return ErrPolicyRejected
			case status != http.StatusBadRequest && status != http.StatusInternalServerError,
				transient(status, message, true):
			case says(message, "update is disabled"):
				return ErrFileMode
			case says(message, "setting policy", "verifying SSH rules"):
				return ErrPolicyRejected
			}
			return nil
		},
	}
	if err := checkSendable(req, text); err != nil {
		return err
	}
	var reply wirePolicy
	if err := c.call(ctx, req, &reply); err != nil {
		return err
	}
	if reply.Text == nil || *reply.Text != text {
		return req.lacks("policy")
	}
	return nil
}

// CheckPolicy reports whether Headscale would accept the policy, and stores nothing.
// It fails with [ErrPolicyRejected], or on 0.28 with [ErrUnsupported].
func (c *Client) CheckPolicy(ctx context.Context, text string) error {
	req := request{
		op: "check policy", method: http.MethodPost, path: "/api/v1/policy/check",
		body: map[string]string{"policy": text},
		explain: func(status int, message string) error {
			switch {
			case status == http.StatusNotFound:
				return ErrUnsupported
			case status == http.StatusBadRequest, tooLarge(status, message):
				return ErrPolicyRejected
			}
			return nil
		},
	}
	if err := checkSendable(req, text); err != nil {
		return err
	}
	return c.acknowledge(ctx, req)
}

func checkSendable(req request, text string) error {
	switch {
	case strings.TrimSpace(text) == "":
		return &Error{
			Op:      req.op,
			Message: "the policy is empty, which would allow everything once Headscale restarts",
			kind:    ErrPolicyRejected,
		}
	case !utf8.ValidString(text):
		return &Error{Op: req.op, Message: "the policy is not UTF-8", kind: ErrPolicyRejected}
	}
	return nil
}

// tooLarge knows that before 0.30 an oversized body is answered with 429.
func tooLarge(status int, message string) bool {
	return status == http.StatusRequestEntityTooLarge ||
		status == http.StatusTooManyRequests && says(message, "larger than max")
}
