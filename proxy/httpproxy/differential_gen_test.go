package httpproxy_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"pgregory.net/rapid"

	"github.com/tailmoor/tailmoor/proxy/internal/upstream"
)

// script is one generated request, and what the backend does about it.
type script struct {
	method, target string
	fields         []field
	upload         payload
	// framing is the fields that frame upload in HTTP/1.1, and framed its bytes there.
	framing, framed string
	trailers        []field

	// reply is written piece by piece, with a pause before the piece at pauseAt.
	reply   []string
	pauseAt int
	hangUp  bool
	// sized is set if the reply's length must reach the client.
	sized bool
}

type field struct{ name, value string }

// payload is a body, in a form that is short to print.
type payload struct{ seed, size int }

func (p payload) String() string {
	const alphabet = "0123456789abcdef\r\n:; HTP/\x00\xff"
	random := rand.New(rand.NewPCG(uint64(p.seed), 0))
	// A prime length shows a piece that is lost, repeated or out of place.
	block := make([]byte, 1009)
	for i := range block {
		block[i] = alphabet[random.IntN(len(alphabet))]
	}
	return strings.Repeat(string(block), p.size/len(block)+1)[:p.size]
}

// pause outlasts the time in which the proxy watches nothing.
const pause = upstream.WatchDelay + 10*time.Millisecond

func oneOf[T any](t *rapid.T, label string, choices ...T) T {
	return rapid.SampledFrom(choices).Draw(t, label)
}

func rarely(t *rapid.T, label string, oneIn int) bool {
	// rapid favours the ends of a range.
	return rapid.IntRange(0, oneIn).Draw(t, label) == oneIn/2+1
}

// drawPayload favours the sizes of the buffers on the way.
func drawPayload(t *rapid.T) payload {
	size := oneOf(t, "size", 0, 1, 100, 2<<10, 4<<10, 16<<10, 32<<10, 64<<10, 128<<10, 200<<10)
	return payload{rapid.IntRange(0, 9).Draw(t, "seed"), max(0, size+rapid.IntRange(-2, 2).Draw(t, "off by"))}
}

func drawFields(t *rapid.T, names ...string) []field {
	values := []string{
		"v",
		"",
		"a, b",
		`"q;=,"`,
		"two  spaces\tand a tab",
		"é\xff",
		"chunked",
		strings.Repeat("long", 1500),
	}
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) field {
		return field{oneOf(t, "name", names...), oneOf(t, "value", values...)}
	}), 0, 5).Draw(t, "fields")
}

// spell writes fields in one of the ways that HTTP/1.1 tolerates.
func spell(t *rapid.T, fields ...field) (text string) {
	for _, f := range fields {
		name := oneOf(t, "case", f.name, strings.ToLower(f.name), strings.ToUpper(f.name))
		text += name + oneOf(t, "colon", ": ", ":", ":\t ") + f.value + oneOf(t, "end", "\r\n", " \r\n", "\n")
	}
	return text
}

// cut divides text at up to three slots.
func cut(t *rapid.T, text string) (pieces []string) {
	for range rapid.IntRange(0, 3).Draw(t, "cuts") {
		if len(text) > 1 {
			at := rapid.IntRange(1, len(text)-1).Draw(t, "cut")
			pieces = append(pieces, text[:at])
			text = text[at:]
		}
	}
	return append(pieces, text)
}

func chunked(t *rapid.T, body string, trailers []field) (text string) {
	for _, piece := range cut(t, body) {
		if piece != "" {
			text += fmt.Sprintf(
				oneOf(t, "chunk", "%x", "%X", "000%x", "%x;name", `%x;a="b"`),
				len(piece),
			) + "\r\n" + piece + "\r\n"
		}
	}
	text += oneOf(t, "last chunk", "0", "000", "0;end") + "\r\n"
	for _, f := range trailers {
		text += f.name + ": " + f.value + "\r\n"
	}
	return text + "\r\n"
}

var sum = field{"X-Sum", "1, 2"}

func drawScript(t *rapid.T) *script {
	s := &script{
		method: oneOf(t, "method", "GET", "GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS", "PURGE"),
		target: oneOf(
			t,
			"path",
			"/",
			"/a/b",
			"/a//b/",
			"/%2f/%41",
			"/../.",
			"/a;v=1",
			"/*",
		) + oneOf(
			t,
			"query",
			"",
			"?",
			"?a=1&a=2",
			"?b;%zz=+",
		),
		fields: drawFields(
			t,
			"Accept",
			"X-One",
			"X-Hop",
			"X_under",
			"Authorization",
			"Range",
			"Accept-Encoding",
			"Proxy-Authorization",
			"X-Forwarded-For",
		),
	}
	if s.method != http.MethodHead && rapid.Bool().Draw(t, "uploads") {
		s.drawUpload(t)
	}
	s.drawReply(t)
	return s
}

func (s *script) drawUpload(t *rapid.T) {
	s.upload = drawPayload(t)
	s.framed = s.upload.String()
	length := field{"Content-Length", fmt.Sprint(s.upload.size)}
	framing := []field{{"Transfer-Encoding", oneOf(t, "coding", "chunked", "Chunked")}}
	switch oneOf(t, "upload", "length", "length twice", "chunked", "chunked with a length", "trailers") {
	case "length":
		s.framing = spell(t, length)
		return
	case "length twice":
		s.framing = spell(t, length, length)
		return
	case "chunked with a length":
		framing = append(framing, field{"Content-Length", "3"})
	case "trailers":
		if s.upload.size > 0 { // Transport drops an empty body of a GET, trailers and all.
			s.trailers = []field{sum}
			framing = append(framing, field{"Trailer", sum.name})
		}
	}
	s.framing = spell(t, framing...)
	s.framed = chunked(t, s.framed, s.trailers)
}

func (s *script) drawReply(t *rapid.T) {
	status := oneOf(t, "status", 200, 200, 201, 204, 206, 302, 304, 404, 500, 799)
	version := oneOf(t, "version", "HTTP/1.1", "HTTP/1.1", "HTTP/1.1", "HTTP/1.0")
	fields := drawFields(
		t,
		"Set-Cookie",
		"X-One",
		"X-Hop",
		"Location",
		"Etag",
		"Keep-Alive",
		"Content-Type",
		"Content-Encoding",
		"Date",
	)
	framing, body := s.drawFraming(t, version)
	if s.method == http.MethodHead || status == http.StatusNoContent || status == http.StatusNotModified {
		body = ""
		s.hangUp = false
	}
	if status == http.StatusNoContent || status == http.StatusNotModified {
		// The plain path passes their length on, which HTTP/2 clients take for an error.
		framing = nil
	}
	switch connection := oneOf(t, "connection", "", "", "keep-alive", "keep-alive, X-Hop", "close"); {
	case connection == "close", connection == "" && version == "HTTP/1.0":
		s.hangUp = true
		fallthrough
	case connection != "":
		fields = append(fields, field{"Connection", connection})
	}
	head := strings.Repeat("HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n", oneOf(t, "interim", 0, 0, 0, 1, 2)) +
		fmt.Sprint(version, " ", status, oneOf(t, "reason", " OK", "", " ", " Not \xe9 this"), "\r\n") +
		spell(
			t,
			slices.Concat(
				fields,
				framing,
			)...) + oneOf(t, "folded", "", "", "X-Folded: a\r\n\tb\r\n") + oneOf(t, "blank", "\r\n", "\n")
	text := head + body
	switch {
	case rarely(t, "cut short", 8):
		text = text[:rapid.IntRange(1, len(text)-1).Draw(t, "length")]
		s.hangUp = true
	case rarely(t, "no HTTP", 16):
		text = oneOf(t, "junk", "\r\n", " ", "SSH-2.0\r\n", "HTTP/1.1 20\r\n", "HTTP/1.1 200 OK\r\nno colon\r\n") + text
		s.hangUp = true
	}
	s.reply = cut(t, text)
	s.pauseAt = -1
	if rarely(t, "pauses", 8) {
		s.pauseAt = rapid.IntRange(0, len(s.reply)-1).Draw(t, "pause at")
	}
}

func (s *script) drawFraming(t *rapid.T, version string) ([]field, string) {
	body := drawPayload(t).String()
	length := field{"Content-Length", fmt.Sprint(len(body))}
	coding := field{"Transfer-Encoding", "chunked"}
	kinds := []string{"length", "length", "length twice", "padded length", "two lengths", "bad length", "until the end"}
	if version == "HTTP/1.1" {
		kinds = append(
			kinds,
			"chunked",
			"chunked with a length",
			"trailers",
			"unannounced trailers",
			"bad chunk",
			"other coding",
		)
	}
	switch oneOf(t, "framing", kinds...) {
	case "length":
		s.sized = true
		return []field{length}, body
	case "length twice":
		return []field{length, length}, body
	case "padded length":
		return []field{{length.name, "00" + length.value}}, body
	case "two lengths":
		return []field{length, {length.name, "1" + length.value}}, body
	case "bad length":
		return []field{{length.name, oneOf(t, "sign", "+", "-", "0x") + length.value}}, body
	case "chunked":
		return []field{coding}, chunked(t, body, nil)
	case "chunked with a length":
		return []field{{length.name, "3"}, coding}, chunked(t, body, nil)
	case "trailers":
		return []field{coding, {"Trailer", sum.name + ", X-Never"}}, chunked(t, body, []field{sum})
	case "unannounced trailers":
		return []field{coding}, chunked(t, body, []field{sum})
	case "bad chunk":
		s.hangUp = true
		return []field{
				coding,
			}, oneOf(
				t,
				"bad",
				"x\r\n",
				"1\r\nab\r\n",
				"1\na\n",
				"ffffffffffffffffff\r\n",
			) + chunked(
				t,
				body,
				nil,
			)
	case "other coding":
		return []field{{coding.name, "gzip, chunked"}}, chunked(t, body, nil)
	}
	s.hangUp = true
	return nil, body
}
