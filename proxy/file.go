package proxy

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/tailmoor/tailmoor/envelope"
)

// maxPEMSize bounds a certificate, key or bundle. It is what a ConfigMap holds.
const maxPEMSize = 1 << 20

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

// PEMText returns the content without byte order marks, which hide a PEM block.
// Files that were joined with cat may have several.
func (f File) PEMText() []byte {
	return bytes.ReplaceAll(f.Content, []byte("\xef\xbb\xbf"), nil)
}

// PEMBlocks reads a PEM file whole. Text around the blocks is allowed, but not a
// damaged block, which [pem.Decode] would pass over in silence.
func (f File) PEMBlocks() ([]*pem.Block, error) {
	if f.Err != nil {
		return nil, f.Err
	}
	if len(f.Content) > maxPEMSize {
		return nil, errors.New("it is larger than 1 MiB")
	}
	text := f.PEMText()
	var blocks []*pem.Block
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	var begun, ended int
	for line := range bytes.Lines(text) {
		line = bytes.TrimSpace(line)
		if bytes.HasPrefix(line, []byte("-----BEGIN")) {
			begun++
		} else if bytes.HasPrefix(line, []byte("-----END")) {
			ended++
		}
	}
	switch found := max(begun, ended); {
	case found == 0:
		return nil, errors.New("it holds no PEM block")
	case found != len(blocks):
		return nil, fmt.Errorf("%d of its %d PEM blocks are damaged or cut short", found-len(blocks), found)
	}
	return blocks, nil
}
