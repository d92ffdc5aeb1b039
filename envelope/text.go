package envelope

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// DecodeText returns the content of a text file as UTF-8. If it starts with a byte
// order mark, that chooses between UTF-8 and UTF-16, and is left out.
func DecodeText(content []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), content) // None of its decoders fails.
	return text
}
