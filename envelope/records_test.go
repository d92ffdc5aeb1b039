package envelope

import (
	"fmt"
	"strings"
	"testing"
)

func decodeRecords(version int, records string) (*Envelope, error) {
	return Decode(fmt.Appendf(nil, `version: %d
node: {server: "https://hs.example.com", hostname: gw, state: {dir: state}}
gateway: {dns: {zone: corp.example, records: [%s]}}`, version, records))
}

func TestRecordsMayBeRelativeToTheirZone(t *testing.T) {
	for written, want := range map[string]string{
		`{name: api, address: 10.0.0.1}`:              "api.corp.example ",
		`{name: api.eu, address: 10.0.0.1}`:           "api.eu.corp.example ",
		`{name: example, address: 10.0.0.1}`:          "example.corp.example ",
		`{name: "@", address: 10.0.0.1}`:              "corp.example ",
		`{name: corp.example, address: 10.0.0.1}`:     "corp.example ",
		`{name: www, target: api}`:                    "www.corp.example api.corp.example",
		`{name: www, target: "@"}`:                    "www.corp.example corp.example",
		`{name: www.corp.example, target: other.org}`: "www.corp.example other.org",
	} {
		e, err := decodeRecords(8, written)
		if err != nil {
			t.Errorf("%s: %v", written, err)
		} else if record := e.Gateway.DNS.Records[0]; record.Name+" "+record.Target != want {
			t.Errorf("%s: got %+v, want %s", written, record, want)
		}
	}
}

func TestRecordsAreJudgedByTheirFullNames(t *testing.T) {
	for written, want := range map[string]string{
		`{name: api.crop.example, address: 10.0.0.1}`:                           "not in the zone",
		`{address: 10.0.0.1}`:                                                   "records[0].name",
		`{name: "@", target: api}`:                                              "not at the top of the zone",
		`{name: www, target: api}, {name: www.corp.example, address: 10.0.0.1}`: "the only record",
	} {
		if _, err := decodeRecords(8, written); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", written, err, want)
		}
	}
}

func TestReleasedVersionsHaveNoRelativeNames(t *testing.T) {
	_, err := decodeRecords(7, `{name: api, address: 10.0.0.1}`)
	if err == nil || !strings.Contains(err.Error(), "version 8") {
		t.Errorf("got %v", err)
	}
	e, err := decodeRecords(7, `{name: www.corp.example, target: api}`)
	if err != nil || e.Gateway.DNS.Records[0].Target != "api" {
		t.Errorf("got %+v, %v", e, err)
	}
}
