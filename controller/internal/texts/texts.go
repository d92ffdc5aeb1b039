package texts

import (
	"fmt"
	"strings"
	"unicode"
)

// Of prints each value. It returns nil if there is none.
func Of[T fmt.Stringer](values []T) []string {
	var all []string
	for _, value := range values {
		all = append(all, value.String())
	}
	return all
}

// Plain keeps text on its line and out of the terminal's controls. It may quote a tenant's agent.
func Plain(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}
