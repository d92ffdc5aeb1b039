// Package policy reads, queries and extends a Headscale policy.
//
// Parse takes HuJSON as people keep it and gives an immutable Document. Render adds what
// Tailmoor's objects imply to a base, as a set union: nothing of the base is removed, blocks
// that this package does not know pass through, and the result is never allow-all. Amend
// carries a change over to a text that people have edited, and leaves their edits as they are.
//
// The package checks syntax and shapes. Whether Headscale accepts a document as a whole is for
// its policy/check call to say. There is no I/O here, and everything is safe for concurrent use.
package policy
