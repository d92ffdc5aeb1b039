package headscale

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"
)

const (
	maxAttempts = 3
	firstPause  = 100 * time.Millisecond
	// The node list has no paging, and a node takes about 1 KiB.
	maxReply      = 64 << 20
	maxErrorReply = 64 << 10
	// Three bytes of JSON can become hundreds in memory, so what is in an answer is
	// bounded too: the objects in its lists, and all its values.
	maxEntries = 65_536
	maxValues  = 40 * maxEntries
)

type request struct {
	op, method, path string
	body             any  // encoded as JSON unless nil
	anonymous        bool // send no key
	once             bool // repeating it could take effect twice
	// explain names the failures that are peculiar to this request, or returns
	// nil. It sees only errors that have the shape of Headscale's own.
	explain func(status int, message string) error
}

func (r request) refuse(reason string) *Error {
	return &Error{Op: r.op, Message: reason}
}

func (r request) lacks(field string) *Error {
	return &Error{
		Op:      r.op,
		Status:  http.StatusOK,
		Message: fmt.Sprintf("the answer has no valid %q; check that the URL leads to Headscale", field),
	}
}

// call makes the request, with retries where it may, and decodes the answer into reply.
func (c *Client) call(ctx context.Context, req request, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	pause := firstPause
	for attempt := 1; ; attempt++ {
		err := c.attempt(ctx, req, reply)
		if err == nil {
			return nil
		}
		if req.once || attempt == maxAttempts || !worthRepeating(err) {
			return err
		}
		select {
		case <-ctx.Done():
			err.cause = errors.Join(err.cause, ctx.Err())
			return err
		case <-time.After(pause/2 + rand.N(pause)):
			pause *= 3
		}
	}
}

// acknowledge makes a request whose only answer is an empty object.
func (c *Client) acknowledge(ctx context.Context, req request) error {
	var reply map[string]json.RawMessage
	if err := c.call(ctx, req, &reply); err != nil {
		return err
	}
	delete(reply, "$schema") // the API framework of 0.30 can add it to any answer
	if reply == nil || len(reply) > 0 {
		return &Error{
			Op:      req.op,
			Status:  http.StatusOK,
			Message: "the answer is not the empty object; check that the URL leads to Headscale",
		}
	}
	return nil
}

// remove is [Client.acknowledge] for which "already gone" is success.
func (c *Client) remove(ctx context.Context, req request) error {
	if err := c.acknowledge(ctx, req); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

func worthRepeating(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return errors.Is(err, ErrUnavailable) && !untrusted
}

func (c *Client) attempt(ctx context.Context, req request, reply any) *Error {
	out, failure := c.prepare(ctx, req)
	if failure != nil {
		return failure
	}
	began := time.Now()
	resp, err := c.http.Do(out)
	if c.observe != nil {
		c.observe(req.method, cmp.Or(resp, &http.Response{}).StatusCode, time.Since(began))
	}
	if err != nil {
		return c.unreachable(req, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		// The status stands even if its explanation is cut short.
		body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorReply))
		return c.refused(req, resp, body)
	}
	var body []byte
	if resp.ContentLength <= maxReply {
		body, err = io.ReadAll(io.LimitReader(resp.Body, maxReply+1))
		if err != nil {
			return c.unreachable(req, err)
		}
	}
	if max(resp.ContentLength, int64(len(body))) > maxReply {
		return &Error{
			Op:      req.op,
			Status:  resp.StatusCode,
			Message: fmt.Sprintf("the answer is larger than %d MiB", maxReply>>20),
		}
	}
	if entries, values := census(body); entries > maxEntries || values > maxValues {
		return &Error{
			Op:      req.op,
			Status:  resp.StatusCode,
			Message: fmt.Sprintf("the answer has more than %d entries or %d values", maxEntries, maxValues),
		}
	}
	if err := json.Unmarshal(body, reply); err != nil {
		return &Error{
			Op:      req.op,
			Status:  resp.StatusCode,
			Message: c.presentable("the answer is not Headscale's JSON; check the URL: " + err.Error()),
		}
	}
	return nil
}

// census counts, in JSON, the objects that are in lists and the values that follow
// another. It does not matter what it says of other text.
func census(text []byte) (entries, values int) {
	var last byte
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted, c <= ' ':
		default:
			if c == ',' {
				values++
			} else if c == '{' && (last == '[' || last == ',') {
				entries++
			}
			last = c
		}
	}
	return entries, values
}

func (c *Client) prepare(ctx context.Context, req request) (*http.Request, *Error) {
	var body bytes.Buffer
	if req.body != nil {
		encoder := json.NewEncoder(&body)
		encoder.SetEscapeHTML(false) // escapes would count against the server's size limit
		if err := encoder.Encode(req.body); err != nil {
			return nil, req.refuse(err.Error())
		}
	}
	out, err := http.NewRequestWithContext(ctx, req.method, c.base+req.path, &body)
	if err != nil {
		return nil, req.refuse(err.Error())
	}
	out.Header.Set("User-Agent", "tailmoor")
	if req.body != nil {
		out.Header.Set("Content-Type", "application/json")
	}
	if req.anonymous {
		return out, nil
	}
	if *c.key == "" || strings.ContainsFunc(*c.key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, &Error{
			Op:      req.op,
			Message: "the API key is empty, or holds spaces or other characters that no key has",
			kind:    ErrUnauthorized,
		}
	}
	out.Header.Set("Authorization", "Bearer "+*c.key)
	return out, nil
}
