// Package envelope is the contract between the controller and the agent: what
// an agent is told (Envelope) and what it reports (Status).
//
// [Decode] never returns part of an envelope. It fails, naming the field, on a
// version that it does not know, and on a field that is unknown, given twice or
// younger than the declared version. [Encode] declares the lowest version that
// will do, so an old agent is shut out only by a feature that it lacks.
// A released version never changes.
//
// An envelope holds paths to secrets, never secrets.
package envelope
