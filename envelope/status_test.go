package envelope

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// largestStatus is that of 50 exposes with 32 routes each, all of which fail.
func largestStatus(message string) Status {
	failing := func(name string) TargetStatus {
		bundle := &FileStatus{Error: message, RejectedDigest: Digest(nil)}
		return TargetStatus{Name: name, Probe: ProbeTLSFailed, Message: message, CABundle: bundle}
	}
	target := failing(strings.Repeat("n", 63))
	target.Routes = slices.Repeat([]TargetStatus{failing("/" + strings.Repeat("p", 255))}, 32)
	return Status{
		NotReady:    message,
		Envelope:    FileStatus{Digest: Digest(nil)},
		Targets:     slices.Repeat([]TargetStatus{target}, 50),
		Certificate: &CertificateStatus{DNSNames: slices.Repeat([]string{strings.Repeat("d", 253)}, 2000)},
	}
}

func TestTheLargestStatusIsShortenedToFitAndKeepsItsOutcomes(t *testing.T) {
	message := strings.Repeat("the certificate is valid for é.example, ", 6)
	status := largestStatus(message)
	data, err := EncodeStatus(status)
	if err != nil {
		t.Fatal(err)
	}
	got, err := DecodeStatus(bytes.NewReader(data))
	if err != nil {
		t.Fatalf("%d bytes: %v", len(data), err)
	}
	last := got.Targets[49]
	if route := last.Routes[31]; route.Probe != ProbeTLSFailed || route.CABundle.Error == "" ||
		route.CABundle.RejectedDigest != Digest(nil) {
		t.Errorf("the last route is %+v", route)
	}
	if !strings.HasPrefix(last.Message, message[:60]) || last.Name != status.Targets[49].Name {
		t.Errorf("the last target is %s: %s", last.Name, last.Message)
	}
	if route := status.Targets[0].Routes[0]; route.Message != message || route.CABundle.Error != message {
		t.Error("the caller's status was changed")
	}
}

func TestAnOrdinaryStatusIsWrittenWhole(t *testing.T) {
	status := largestStatus(strings.Repeat("long ", 500))
	status.Targets = status.Targets[:1]
	status.Certificate.DNSNames = status.Certificate.DNSNames[:200]
	want, _ := json.Marshal(status)
	if got, err := EncodeStatus(status); err != nil || !bytes.Equal(bytes.TrimSpace(got), want) {
		t.Errorf("got %d bytes, %v; want %d", len(got), err, len(want))
	}
}

func TestAStatusThatWouldSwellIsRefused(t *testing.T) {
	for _, text := range []string{
		`{"targets":[` + strings.Repeat("{},", 5000) + "{}]}",
		`{"gateway":{"routes":[` + strings.Repeat(`"",`, 20_000) + `""]}}`,
		`{"agent":"` + strings.Repeat("a", maxStatusSize) + `"}`,
	} {
		if _, err := DecodeStatus(
			strings.NewReader(text),
		); err == nil ||
			!strings.Contains(err.Error(), "at most 256 KiB, 4096 objects") {
			t.Errorf("%.30s: got %v", text, err)
		}
	}
}

func FuzzStatusSurvivesARoundTrip(f *testing.F) {
	f.Add(`{"ready":true,"startedAt":"2026-01-02T03:04:05Z","node":{"addresses":["100.64.0.1"]},"later":1}`)
	f.Add(
		`{"targets":[{"name":"a","route":"10.0.0.0/8","routes":[{"caBundle":{"error":"é"}}]}],` +
			`"certificate":{"dnsNames":["a"]},"gateway":{}}`,
	)
	f.Fuzz(func(t *testing.T, text string) {
		var written [2]string
		for i := range written {
			status, err := DecodeStatus(strings.NewReader(text))
			if err != nil && i == 0 || len(text) > maxStatusValues {
				return
			} else if err != nil {
				t.Fatalf("%v: %s", err, text)
			}
			data, err := EncodeStatus(*status)
			if err != nil {
				return // Go reads time zones that it does not write.
			}
			text = string(data)
			written[i] = string(data)
		}
		if diff := cmp.Diff(written[0], written[1]); diff != "" {
			t.Error(diff)
		}
	})
}
