package h1

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/textproto"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// statusLine takes whatever follows the three digits for the reason, as in IIS's "403.1".
var statusLine = regexp.MustCompile(`^(?i:HTTP)/(1\.[01]) +([0-9]{3})(?:[^0-9]|$)`)

// normalizeHead reads the head of a response that net/http has refused, and returns it
// in regular form. It repairs only what has one possible meaning, and leaves the rest,
// such as two different lengths, for net/http to refuse again.
func normalizeHead(r *bufio.Reader) ([]byte, error) {
	lines := textproto.NewReader(r)
	line, err := lines.ReadLine()
	if err != nil {
		return nil, err
	}
	status := statusLine.FindStringSubmatch(line)
	if status == nil {
		return nil, fmt.Errorf("malformed status line %.80q", line)
	}
	header, err := readFields(lines)
	if err != nil {
		return nil, err
	}
	normalizeFraming(header)

	var head bytes.Buffer
	fmt.Fprintf(&head, "HTTP/%s %s\r\n", status[1], status[2])
	if err := header.Write(&head); err != nil {
		return nil, err
	}
	head.WriteString("\r\n")
	return head.Bytes(), nil
}

// readFields drops a field whose name is no token, and turns the control characters of a
// value into spaces. It refuses those that could hide a field or end a line.
func readFields(lines *textproto.Reader) (http.Header, error) {
	// ReadContinuedLine would trim the space, and so make a field of what is none.
	if next, _ := lines.R.Peek(1); bytes.ContainsAny(next, " \t") {
		return nil, errors.New("the first header line starts with a space")
	}
	header := http.Header{}
	for {
		line, err := lines.ReadContinuedLine()
		if err != nil || line == "" {
			return header, err
		}
		name, value, found := strings.Cut(line, ":")
		if !found || strings.ContainsFunc(name, isControl) || strings.ContainsAny(value, "\r\x00") {
			return nil, fmt.Errorf("malformed header line %.80q", line)
		}
		if httpguts.ValidHeaderFieldName(name) {
			header.Add(name, blankControls(value))
		}
	}
}

func isControl(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }

// blankControls works on bytes, since a value need not be UTF-8.
func blankControls(value string) string {
	text := []byte(value)
	for i, b := range text {
		if isControl(rune(b)) {
			text[i] = ' '
		}
	}
	return string(text)
}

// normalizeFraming removes what says nothing, or says the same thing again.
func normalizeFraming(header http.Header) {
	codings := slices.DeleteFunc(elements(header["Transfer-Encoding"]), func(coding string) bool {
		return coding == "" || coding == "identity" || coding == "none"
	})
	header["Transfer-Encoding"] = slices.Compact(codings)
	header["Content-Length"] = slices.Compact(elements(header["Content-Length"]))
	header["Trailer"] = slices.DeleteFunc(elements(header["Trailer"]), func(name string) bool {
		return framing[http.CanonicalHeaderKey(name)]
	})
}

// elements splits the values of a field at their commas, and returns them in lower case.
func elements(values []string) []string {
	var all []string
	for _, value := range values {
		for element := range strings.SplitSeq(value, ",") {
			all = append(all, strings.ToLower(textproto.TrimString(element)))
		}
	}
	return all
}
