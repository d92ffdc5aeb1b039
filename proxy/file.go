package proxy

import "github.com/tailmoor/tailmoor/envelope"

// File is the outcome of reading a file: its content, or why there is none.
type File struct {
	Content []byte
	Err     error
}

// Digest is empty for a file that could not be read.
func (f File) Digest() string {
	if f.Err != nil {
		return ""
	}
	return envelope.Digest(f.Content)
}
