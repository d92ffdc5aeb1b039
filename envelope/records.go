package envelope

import "strings"

// relativeNamesSince is the version from which records may be written relative to their zone.
const relativeNamesSince = 8

// apex stands for the zone itself, as in a zone file.
const apex = "@"

// InZone returns the record with its name and its target written in full.
func (r Record) InZone(zone string) Record {
	r.Name = FullName(r.Name, zone)
	// A target may lie outside the zone, so one with a dot is complete.
	if !strings.Contains(r.Target, ".") {
		r.Target = FullName(r.Target, zone)
	}
	return r
}

// FullName completes the name of a record in a zone. A name of several labels
// that ends in the zone's last label is left alone: if it is not in the zone, it
// is a mistyped full name, and validation refuses it.
func FullName(name, zone string) string {
	lastLabel := zone[strings.LastIndex(zone, ".")+1:]
	switch {
	case name == apex:
		return zone
	case name == "" || name == zone || strings.HasSuffix(name, "."+lastLabel):
		return name
	}
	return name + "." + zone
}

// completeRecords writes out the relative names of an envelope that may have them.
func (e *Envelope) completeRecords() {
	if e.Version < relativeNamesSince || e.Gateway == nil || e.Gateway.DNS == nil {
		return
	}
	dns := e.Gateway.DNS
	for i, record := range dns.Records {
		dns.Records[i] = record.InZone(dns.Zone)
	}
}
