package headscale

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"unicode"
)

// An [*Error] matches at most one of these with [errors.Is].
var (
	// ErrUnauthorized means that the API key is missing, wrong, expired or deleted.
	ErrUnauthorized = errors.New("the API key was refused")
	// ErrNotFound means that Headscale itself said that the thing does not exist.
	ErrNotFound = errors.New("not found")
	// ErrUnsupported means that this Headscale lacks the call.
	ErrUnsupported = errors.New("not supported by this Headscale")
	// ErrPolicyRejected means that the policy is not acceptable, and the old one stays.
	ErrPolicyRejected = errors.New("the policy was rejected")
	// ErrFileMode means that the call failed because the policy is kept in a file.
	ErrFileMode = errors.New("the policy is kept in a file")
	// ErrUnavailable means that no answer came from a working Headscale. A write
	// may or may not have taken effect.
	ErrUnavailable = errors.New("the server is unavailable")
)

// Error is a failed call.
type Error struct {
	// Op names the call, such as "list nodes".
	Op string
	// Status is the HTTP status, or 0 if no answer came.
	Status int
	// Message is the cause: one line of bounded length, with no key in it.
	Message string

	kind  error
	cause error
}

func (e *Error) Error() string {
	if e.Status == 0 {
		return fmt.Sprintf("headscale: %s: %s", e.Op, e.Message)
	}
	return fmt.Sprintf("headscale: %s: HTTP %d: %s", e.Op, e.Status, e.Message)
}

// Is reports whether target is the sentinel for this kind of failure.
func (e *Error) Is(target error) bool { return e.kind != nil && e.kind == target }

// Unwrap returns the network or context error behind a call that got no answer.
func (e *Error) Unwrap() error { return e.cause }

func (c *Client) unreachable(req request, err error) *Error {
	return &Error{Op: req.op, Message: c.presentable(err.Error()), kind: ErrUnavailable, cause: err}
}

// refused turns an answer other than 200 into an error.
func (c *Client) refused(req request, resp *http.Response, body []byte) *Error {
	status := resp.StatusCode
	message, genuine := parseFailure(status, body)
	var kind error
	if genuine && req.explain != nil {
		kind = req.explain(status, message)
	}
	switch {
	case kind != nil:
	case status == http.StatusUnauthorized:
		kind = ErrUnauthorized
	case transient(status, message, genuine):
		kind = ErrUnavailable
	case status/100 == 3:
		message = fmt.Sprintf("redirected to %q, which is not followed; use the server's own URL",
			resp.Header.Get("Location"))
	case status == http.StatusNotFound:
		message += "; check that the URL leads to Headscale"
	}
	return &Error{Op: req.op, Status: status, Message: c.presentable(message), kind: kind}
}

// transient cannot go by the status alone: before 0.30 most permanent errors are 500.
func transient(status int, message string, genuine bool) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	case http.StatusInternalServerError:
		return !genuine || says(message, "database is locked", "pinging database")
	}
	return false
}

// parseFailure returns the text of an error body, and whether it has one of
// Headscale's two shapes: a gRPC status, or from 0.30 an RFC 9457 problem.
func parseFailure(status int, body []byte) (message string, genuine bool) {
	var failure struct {
		Code    int    `json:"code"`
		Message string `json:"message"`

		Status int    `json:"status"`
		Title  string `json:"title"`
		Detail string `json:"detail"`
		Errors []struct {
			Message string `json:"message"`
		} `json:"errors"`
	}
	const lastGRPCCode = 16
	switch err := json.Unmarshal(body, &failure); {
	case err == nil && failure.Code > 0 && failure.Code <= lastGRPCCode && failure.Message != "":
		return failure.Message, true
	case err == nil && failure.Status == status && failure.Title != "":
		message = cmp.Or(failure.Detail, failure.Title)
		for _, cause := range failure.Errors {
			message += ": " + cause.Message
		}
		return message, true
	}
	if text := strings.TrimSpace(string(body)); text != "" && !strings.HasPrefix(text, "<") {
		return text, false
	}
	return http.StatusText(status), false
}

// says reports whether Headscale's own words hold one of the phrases. What
// follows a quotation mark may be an echo of the user's text, so it is left out.
func says(message string, phrases ...string) bool {
	own, _, _ := strings.Cut(message, `"`)
	for _, phrase := range phrases {
		if strings.Contains(own, phrase) {
			return true
		}
	}
	return false
}

// goneWhen explains as [ErrNotFound] a failure that holds one of the phrases.
// Its status may be 400, 404 or 500, depending on the call and the version.
func goneWhen(phrases ...string) func(int, string) error {
	return func(status int, message string) error {
		switch status {
		case http.StatusBadRequest, http.StatusNotFound, http.StatusInternalServerError:
			if says(message, phrases...) {
				return ErrNotFound
			}
		}
		return nil
	}
}

var anyKey = regexp.MustCompile(`hskey-[\w-]+`)

// presentable makes a stranger's text fit for a log line or a condition.
func (c *Client) presentable(text string) string {
	const maxRunes = 1024
	text = anyKey.ReplaceAllString(text, "[key]")
	if len(*c.key) > prefixLength {
		text = strings.ReplaceAll(text, *c.key, "[key]")
	}
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	runes := []rune(strings.Join(words, " "))
	if len(runes) > maxRunes {
		return string(runes[:maxRunes]) + "…"
	}
	return string(runes)
}
