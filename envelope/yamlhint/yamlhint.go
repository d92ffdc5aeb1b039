// Package yamlhint names the likely cause when hand-written YAML can't be read.
package yamlhint

import (
	"bytes"
	"strings"
)

// For returns a remark in parentheses to append to an error about the text, or nothing.
func For(err error, text []byte) string {
	switch cause := err.Error(); {
	case hasNoBreakSpace(text):
		return " (the file has no-break spaces, as text from a web page does: make them plain spaces)"
	case strings.Contains(cause, "cannot start any token"):
		return " (indent with spaces, not tabs, and quote a value that starts with @, % or `)"
	case strings.Contains(cause, "did not find expected alphabetic or numeric character"):
		return " (quote a value that starts with * or &)"
	}
	return ""
}

// hasNoBreakSpace looks only where YAML needs a space: in an indentation, and after a colon or a dash.
func hasNoBreakSpace(text []byte) bool {
	const noBreakSpace = "\u00a0"
	for line := range bytes.Lines(text) {
		content := bytes.TrimLeft(line, " -")
		if bytes.HasPrefix(content, []byte(noBreakSpace)) || bytes.Contains(content, []byte(":"+noBreakSpace)) {
			return true
		}
	}
	return false
}
