package access

import (
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"
)

// Identity is what the tailnet says about a peer.
type Identity struct {
	// Login and Name are those of the node's user. They are never sent for a
	// node with Tags, which acts for no person.
	Login, Name string
	// User is that user's numeric id. It too counts only without Tags.
	User uint64
	Node string
	Tags []string
}

// Caller is a peer as an [IdentifyFunc] reports it. It never changes, so
// one can serve all of a peer's requests.
type Caller struct {
	headers http.Header
	// user and login count only without tags.
	user        uint64
	login, node string
	tags        []string
	exposes     []string
}

// NewCaller returns a caller that may use the restricted targets named in exposes.
func NewCaller(id Identity, exposes []string) *Caller {
	c := &Caller{
		headers: http.Header{}, user: id.User, login: id.Login, node: id.Node,
		tags: slices.Clone(id.Tags), exposes: slices.Clone(exposes),
	}
	set := func(name, value string) {
		if value != "" {
			c.headers[name] = []string{headerText(value)}
		}
	}
	set("Tailscale-Node-Name", id.Node)
	set("Tailscale-Node-Tags", strings.Join(id.Tags, ","))
	if len(id.Tags) == 0 {
		set("Tailscale-User-Login", id.Login)
		set("Tailscale-User-Name", id.Name)
	}
	return c
}

// Headers returns the fields that tell a backend who the caller is. They must not be changed.
func (c *Caller) Headers() http.Header { return c.headers }

// LogAttr names the caller in a line of a log. It is empty if c is nil.
func (c *Caller) LogAttr() slog.Attr {
	switch {
	case c == nil:
		return slog.Attr{}
	case len(c.tags) > 0:
		return slog.Group("", "tags", strings.Join(c.tags, ","), "node", c.node)
	}
	return slog.Group("", "user", c.login, "userId", c.user, "node", c.node)
}

// sameAs reports whether both have the same names. Either may be nil.
func (c *Caller) sameAs(other *Caller) bool {
	if c == nil || other == nil {
		return c == other
	}
	return c.user == other.user && c.login == other.login && c.node == other.node && slices.Equal(c.tags, other.tags)
}

// headerText returns text itself if a backend will read it back unchanged, and
// else as the encoded words of RFC 2047. Package mime would pass a name that only
// looks encoded, and so decodes to somebody else's.
func headerText(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) &&
		!strings.Contains(text, "=?") && strings.TrimSpace(text) == text {
		return text
	}
	const opening, closing, maxWord = "=?utf-8?q?", "?=", 75
	var words []string
	word := opening
	for text != "" {
		_, size := utf8.DecodeRuneInString(text)
		char := quote(text[:size])
		if len(word)+len(char)+len(closing) > maxWord {
			words = append(words, word+closing)
			word = opening
		}
		word += char
		text = text[size:]
	}
	return strings.Join(append(words, word+closing), " ")
}

// quote returns one character in the Q encoding.
func quote(char string) string {
	switch c := char[0]; {
	case c == ' ':
		return "_"
	case c > ' ' && c <= '~' && c != '=' && c != '?' && c != '_':
		return char
	}
	return "=" + strings.ReplaceAll(fmt.Sprintf("% X", char), " ", "=")
}
