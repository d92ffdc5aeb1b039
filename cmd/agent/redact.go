package main

import (
	"log/slog"
	"regexp"
)

var urlCredentials = regexp.MustCompile(`://[^/\s"]+@`)

// hideCredentials is a ReplaceAttr. tsnet logs the URL of HTTPS_PROXY with its password.
func hideCredentials(_ []string, attr slog.Attr) slog.Attr {
	if attr.Value.Kind() == slog.KindString {
		attr.Value = slog.StringValue(urlCredentials.ReplaceAllLiteralString(attr.Value.String(), "://[hidden]@"))
	}
	return attr
}
