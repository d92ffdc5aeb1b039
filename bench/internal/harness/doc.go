//go:build linux

// Package harness runs benchmark suites in a closed network and reports their figures.
//
// A [Suite] names its figures and has a function that measures them. That starts
// programs with [Bench.Start], has them take turns with [Bench.Compare], and
// hands the outcome to [Bench.Record]:
//
//	results := b.Compare("HTTP/1.1, 1 KiB", "request", ours, theirs)
//	b.Record("h1_small", results["ours"].CPU.Over(results["theirs"].CPU))
//
// One core is kept for whatever is measured. The harness itself, and all that it
// starts as load or origin, run on the others.
package harness
