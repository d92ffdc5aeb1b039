package envelope

import (
	"fmt"
	"net/url"
	"strings"
)

// CheckServerPath refuses the URL of a control server that no node can join.
// [Decode] does not, so that a stored envelope with such a URL can still be read.
func CheckServerPath(server string) error {
	parsed, err := url.Parse(server)
	if err != nil {
		return fmt.Errorf("is not a URL: %w", err)
	}
	if strings.Trim(parsed.Path, "/") == "" {
		return nil
	}
	return fmt.Errorf(
		"must have no path, and has %q: nodes always connect to /ts2021 at the root of the host",
		parsed.Path,
	)
}
