package envelope

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
)

// The bounds of a status. Three bytes of JSON can decode to 150, so what is in it
// is bounded as well as its size.
const (
	maxStatusSize    = 256 << 10
	maxStatusObjects = 4096
	maxStatusValues  = 16384
)

var errNoStatus = errors.New("it is not an agent's status of at most 256 KiB, 4096 objects and 16384 values")

// statusFits also counts the braces and commas in texts, on both sides alike.
func statusFits(data []byte) bool {
	return len(data) <= maxStatusSize && bytes.Count(data, []byte("{")) <= maxStatusObjects &&
		bytes.Count(data, []byte(",")) <= maxStatusValues
}

// DecodeStatus reads a status from an agent that need not be honest.
func DecodeStatus(r io.Reader) (*Status, error) {
	var status Status
	data, err := io.ReadAll(io.LimitReader(r, maxStatusSize+1))
	if err != nil || !statusFits(data) || json.Unmarshal(data, &status) != nil {
		return nil, errNoStatus
	}
	return &status, nil
}

// EncodeStatus writes a status that [DecodeStatus] takes, for any envelope that the
// controller renders. If need be it cuts messages short, and at last leaves out the
// paths and messages of routes. Every outcome and digest stays.
func EncodeStatus(status Status) (data []byte, err error) {
	for _, limit := range []int{maxStatusSize, 1024, 128, 0} {
		data, err = json.Marshal(status.shortened(limit))
		data = append(data, '\n')
		if err != nil || statusFits(data) {
			break
		}
	}
	return data, err
}

// shortened returns a copy whose messages about routes have at most limit bytes, and whose
// others have no less than 64.
func (s Status) shortened(limit int) Status {
	general := max(limit, 64)
	s.NotReady = cut(s.NotReady, general)
	s.Node.Message = cut(s.Node.Message, general)
	s.Node.ControlError = cut(s.Node.ControlError, general)
	s.Envelope.Error = cut(s.Envelope.Error, general)
	if s.Certificate != nil {
		s.Certificate = new(*s.Certificate)
		s.Certificate.Error = cut(s.Certificate.Error, general)
		s.Certificate.DNSNames = s.Certificate.DNSNames[:min(len(s.Certificate.DNSNames), limit/8)]
	}
	s.Targets = shortenedTargets(s.Targets, general)
	for i := range s.Targets {
		routes := shortenedTargets(s.Targets[i].Routes, limit)
		for j := 0; limit == 0 && j < len(routes); j++ {
			routes[j].Name = ""
			routes[j].Message = ""
		}
		s.Targets[i].Routes = routes
	}
	return s
}

func shortenedTargets(targets []TargetStatus, limit int) []TargetStatus {
	targets = slices.Clone(targets)
	for i := range targets {
		t := &targets[i]
		t.Message = cut(t.Message, limit)
		if t.CABundle != nil {
			t.CABundle = new(*t.CABundle)
			t.CABundle.Error = cut(t.CABundle.Error, limit)
		}
	}
	return targets
}

// cut never empties a text, which would turn an error into none.
func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
