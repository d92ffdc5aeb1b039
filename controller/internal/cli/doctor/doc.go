// Package doctor says why the objects of a cluster are not ready, and what to do about it.
//
// It only reads, and it shows as much as its user may read. Package diagnosis draws the conclusions.
//
// What it knows of Headscale comes from the controller's copy, through package inquiry.
//
// The only Secret that it reads is a Tailnet's working API key, and only while some agents do not check their
// callers yet. It then asks Headscale, to list who will lose access in the upgrade.
package doctor
