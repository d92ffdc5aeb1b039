package policyrecord

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"slices"
)

// Decode reads a stored record.
func Decode(data []byte) (*Record, error) {
	text, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	record := &Record{Stored: true}
	if err := json.NewDecoder(text).Decode(record); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(record.Revisions(), func(r *Revision) bool { return r.Render == nil || r.Lasting == nil }) {
		return nil, errors.New("a revision is incomplete")
	}
	return record, nil
}

// Encode returns the record as it is stored. That is compressed, since it has several policies.
func (r *Record) Encode() ([]byte, error) {
	encoded, err := json.Marshal(r)
	return Compress(encoded), err
}

// Compress returns data in the gzip format.
func Compress(data []byte) []byte {
	var packed bytes.Buffer
	// The level is valid, and a Buffer takes all that it is given.
	writer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = writer.Write(data)
	_ = writer.Close()
	return packed.Bytes()
}
