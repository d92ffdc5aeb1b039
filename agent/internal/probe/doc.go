// Package probe checks targets in the background and remembers the outcomes.
//
// A healthy target is checked at the envelope's interval, a failing one within
// seconds, and a changed one at once. A stalled target delays no other.
package probe
