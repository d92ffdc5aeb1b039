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
// paths and messages of routes. Every outcome and digest of the short form stays. For
// the long form see Status.Omitted.
func EncodeStatus(status Status) (data []byte, err error) {
	for _, limit := range []int{maxStatusSize, 1024, 128, 0} {
		data, err = json.Marshal(status.shortened(limit))
		data = append(data, '\n')
		if err != nil || statusFits(data) {
			return data, err
		}
	}
	status = status.shortened(0)
	for err == nil && !statusFits(data) && len(status.Backends)+len(status.Certificates) > 0 {
		status.omitSome()
		data, err = json.Marshal(status)
		data = append(data, '\n')
	}
	return data, err
}

// omitSome drops a quarter of the backends and of the certificates, those with nothing wrong first.
func (s *Status) omitSome() {
	before := len(s.Backends) + len(s.Certificates)
	s.Backends = threeQuarters(s.Backends, func(b BackendStatus) bool {
		return b.Probe == ProbeUnreachable || b.Probe == ProbeTLSFailed ||
			b.CABundle != nil && b.CABundle.Error != "" || b.Service != nil && b.Service.Error != ""
	})
	s.Certificates = threeQuarters(s.Certificates, func(c CertificateStatus) bool { return c.Error != "" })
	s.Omitted += before - len(s.Backends) - len(s.Certificates)
}

func threeQuarters[T any](entries []T, failing func(T) bool) []T {
	var first, last []T
	for _, entry := range entries {
		if failing(entry) {
			first = append(first, entry)
		} else {
			last = append(last, entry)
		}
	}
	return append(first, last...)[:len(entries)*3/4]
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
		s.Certificate = new(s.Certificate.shortened(limit))
	}
	s.Certificates = slices.Clone(s.Certificates)
	for i, certificate := range s.Certificates {
		s.Certificates[i] = certificate.shortened(limit)
	}
	s.Backends = slices.Clone(s.Backends)
	for i, backend := range s.Backends {
		s.Backends[i] = backend.shortened(general)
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

func (c CertificateStatus) shortened(limit int) CertificateStatus {
	c.Error = cut(c.Error, max(limit, 64))
	c.DNSNames = c.DNSNames[:min(len(c.DNSNames), limit/8)]
	return c
}

func (b BackendStatus) shortened(limit int) BackendStatus {
	b.Message = cut(b.Message, limit)
	if b.CABundle != nil {
		b.CABundle = new(*b.CABundle)
		b.CABundle.Error = cut(b.CABundle.Error, limit)
	}
	if b.Service != nil {
		b.Service = new(*b.Service)
		b.Service.Error = cut(b.Service.Error, limit)
	}
	return b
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
