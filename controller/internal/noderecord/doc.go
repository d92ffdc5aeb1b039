// Package noderecord is the record of the keys and nodes that one replica of an ingress or egress was
// given, and decides what that replica needs next. It is pure: package enroll stores the records and
// calls Headscale.
package noderecord
