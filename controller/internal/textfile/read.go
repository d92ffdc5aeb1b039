package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"github.com/tailmoor/tailmoor/envelope"
)

// Stdin is the path that means standard input.
const Stdin = "-"

const (
	stdinName   = "<stdin>"
	maxFileSize = 128 << 20
	bom         = "\uFEFF"
)

// Read reads a file, or stdin for [Stdin]. It returns the name to use for it in messages, and its
// text as UTF-8.
func Read(path string, stdin io.Reader) (name string, text []byte, err error) {
	name = stdinName
	from := stdin
	if path != Stdin {
		file, err := os.Open(path)
		if err != nil {
			return "", nil, err
		}
		defer file.Close()
		name = path
		from = file
	}
	if from == nil {
		return "", nil, errors.New("there is no standard input to read")
	}
	text, err = readAll(from)
	if err != nil {
		return "", nil, fmt.Errorf("%s: %w", name, err)
	}
	return name, text, nil
}

func readAll(from io.Reader) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(from, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(raw) > maxFileSize {
		return nil, fmt.Errorf("is larger than %d MiB", maxFileSize>>20)
	}
	text := envelope.DecodeText(raw)
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf(
				"line %d: is not UTF-8 text, nor UTF-16 with a byte order mark: save the file as UTF-8", number)
		}
	}
	// Files that were joined with cat each bring their own mark.
	return bytes.ReplaceAll(text, []byte("\n"+bom), []byte("\n")), nil
}
